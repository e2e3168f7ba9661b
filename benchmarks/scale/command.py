"""Run the chosen parts."""

from collections.abc import Awaitable, Callable

import click

from benchmarks.command import benchmark, some_of
from benchmarks.report import Table
from benchmarks.scale.backlogs import BACKLOGS, claim_cost
from benchmarks.scale.footprint import idle, loop_delay, memory
from benchmarks.scale.reads import reads
from benchmarks.trial import Bench


@benchmark("scale", seconds=5)
@some_of("--part", ["claim", "memory", "idle", "loop", "reads"])
@some_of("--backlog", list(BACKLOGS))
@click.option("--rows", type=click.IntRange(min=1000), default=1_000_000, help="The large size. The small is 1% of it.")
async def scale(bench: Bench, part: list[str], backlog: list[str], rows: int) -> list[Table]:
    """What a million jobs cost, and what a worker takes from its host.

    Filling the tables takes most of the time: a few minutes for all parts.

    \b
    claim   the cost of a claim beside a small and a large --backlog, before and after ANALYZE
    memory  a worker's memory as it drains a small and a large backlog
    idle    an idle worker's CPU, and its statements per poll
    loop    how long a busy worker at its defaults delays its host's event loop
    reads   get, find, count and stats, with --rows in history and a tenth as many waiting
    """
    parts: dict[str, tuple[int, Callable[[], Awaitable[Table]]]] = {
        "claim": (len(backlog), lambda: claim_cost(bench, rows, backlog)),
        "memory": (2, lambda: memory(bench, rows)),
        "idle": (1, lambda: idle(bench)),
        "loop": (2, lambda: loop_delay(bench)),
        "reads": (1, lambda: reads(bench, rows)),
    }
    bench.expect(sum(parts[name][0] for name in part))
    return [await parts[name][1]() for name in part]
