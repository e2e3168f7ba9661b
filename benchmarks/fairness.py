"""How evenly lanes are served, and how long a quiet lane waits beside busy ones."""

from collections import Counter
from collections.abc import Callable

import click

from benchmarks.command import POSITIVE, benchmark, some_of
from benchmarks.contenders.agent import Lanes
from benchmarks.report import Row, Table
from benchmarks.stats import jain_index, percentile
from benchmarks.trial import Bench

NAP = 0.01
QUIET_RATE = 40
Sizes = dict[str | None, int]


def _even(lanes: int, depth: int) -> Sizes:
    return {f"lane-{rank}": depth for rank in range(lanes)}


# From the number of lanes, and the depth that a lane cannot work off within the trial, to the jobs in each lane.
SCENARIOS: dict[str, Callable[[int, int], Sizes]] = {
    "hot": lambda lanes, depth: {"hot": 100 * depth, **_even(lanes - 1, depth)},
    "zipf": lambda lanes, depth: {f"lane-{rank}": -(-lanes * depth // 4 // rank) for rank in range(1, 4 * lanes + 1)},
    "flood": lambda lanes, depth: {None: 200 * depth, **_even(lanes, depth)},
}


@benchmark("fairness", seconds=5)
@some_of("--scenario", list(SCENARIOS))
@click.option("--workers", type=POSITIVE, default=3, help="Competing worker processes.")
@click.option("--slots", type=POSITIVE, default=10, help="Each worker's lane_concurrency.")
@click.option(
    "--lanes", type=POSITIVE, default=60, help="Busy lanes. With more lanes than slots, they must take turns."
)
async def fairness(bench: Bench, scenario: list[str], workers: int, slots: int, lanes: int) -> list[Table]:
    """How evenly busy lanes take turns, and how long quiet lanes wait.

    Every job sleeps 10 ms, and the largest backlog is enqueued first. Meanwhile jobs arrive in quiet lanes, one each.
    Jain's index is 1 when all the lanes that stayed backlogged got the same number of turns.

    \b
    hot    one lane holds 100 times the jobs of any other
    zipf   four times as many lanes, sized by Zipf's law
    flood  equal lanes, behind a flood of jobs without a lane
    """
    bench.expect(len(scenario))
    rows = [await share_out(bench, name, workers, slots, lanes) for name in scenario]
    return [Table("Lane fairness", rows, labels=["scenario"], plotted=["Jain's index", "quiet p99 ms"])]


async def share_out(bench: Bench, scenario: str, workers: int = 3, slots: int = 10, lanes: int = 60) -> Row:
    sizes = SCENARIOS[scenario](lanes, bench.jobs_for(1 / NAP))
    backlog: Lanes = list(Counter(sizes).elements())
    async with bench.trial(scenario, handler="sleep", nap=NAP, worker={"lane_concurrency": slots}) as trial:
        await trial.start(backlog, workers)
        waits = await trial.trickle(QUIET_RATE, bench.seconds, laned=True)
        await trial.finish()
    turns = Counter(trial.lanes[run.n] for run in trial.runs)
    backlogged = [turns[lane] for lane, size in sizes.items() if lane and turns[lane] < size]
    return {
        "scenario": scenario,
        "backlogged lanes": len(backlogged),
        "fewest turns": min(backlogged, default=None),
        "most turns": max(backlogged, default=None),
        "Jain's index": jain_index(backlogged),
        "quiet p50 ms": percentile(waits, 50),
        "quiet p99 ms": percentile(waits, 99),
        "quiet worst ms": max(waits),
    }
