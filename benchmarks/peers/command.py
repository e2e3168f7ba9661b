"""Run the chosen workloads, and set each ratio beside its target."""

from collections import defaultdict
from statistics import median

import click

from benchmarks.command import POSITIVE, benchmark, some_of
from benchmarks.peers.targets import compare
from benchmarks.peers.workloads import WORKLOADS
from benchmarks.report import Table
from benchmarks.trial import Bench


@benchmark("peers", seconds=2.5, databases=["postgres", "sqlite"])
@some_of("--workload", list(dict.fromkeys(workload.name for workload in WORKLOADS)))
@some_of("--contender", list(dict.fromkeys(entry.name for workload in WORKLOADS for entry in workload.entries)))
@click.option("--repeats", type=POSITIVE, default=1, help="Run everything this often, and report medians.")
async def peers(bench: Bench, workload: list[str], contender: list[str], repeats: int) -> list[Table]:
    """The same workloads beside pgqueuer, procrastinate, huey and graphile-worker.

    The peers are installed under .cache/ when first needed; graphile-worker needs Node.js. Each has one worker process
    at its best settings. `asyncjobs` runs at its defaults, and `asyncjobs-tuned` with 5,000 slots.

    \b
    drain         jobs that do nothing
    insert        one INSERT per job; only asyncjobs commits it with the job's completion
    lanes         jobs of 1 ms in 1,000 lanes
    hot-lane      50,000 jobs of 10 ms in one lane, while jobs arrive in quiet lanes
    fairness      the `hot` scenario of the fairness command
    enqueue-one   one call after another
    enqueue-50    50 tasks, each making one call after another
    enqueue-bulk  1,000 jobs to a call
    latency       from the enqueue call in one process to the handler's start in another
    """
    cells = [
        (chosen, entry)
        for chosen in WORKLOADS
        if chosen.name in workload and isinstance(bench.database, chosen.database)
        for entry in chosen.entries
        if entry.name in contender
    ]
    rivals = dict.fromkeys(entry.contender for _, entry in cells if entry.contender.packages)
    bench.expect(len(rivals) + repeats * len(cells))
    for rival in rivals:
        async with bench.step(f"installing {rival.name}"):
            rival.install()
    samples = defaultdict(list)
    for chosen, entry in cells * repeats:  # In rounds, so that a slow minute does not fall on one contender.
        for figure, value in (await chosen.measure(bench, f"{chosen.name}, {entry.name}", entry)).items():
            samples[chosen.name, entry.name, figure].append(value)

    rows: defaultdict[str, dict[str, dict[str, object]]] = defaultdict(dict)
    for (name, who, figure), values in samples.items():
        row = rows[name].setdefault(who, {"contender": who})
        row[figure] = median(values)
        if repeats > 1:
            row |= {f"least {figure}": min(values), f"most {figure}": max(values)}
    tables = [
        Table(name, list(by_name.values()), ["contender"], list(dict.fromkeys(f for w, _, f in samples if w == name)))
        for name, by_name in rows.items()
    ]
    if ratios := compare({key: median(values) for key, values in samples.items()}):
        versions = ", ".join(rival.packages[0] for rival in rivals)
        tables.append(Table("Targets", ratios, notes=[f"A ratio above 1 favours asyncjobs. {versions}"]))
    return tables
