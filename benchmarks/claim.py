"""Throughput over worker processes and slots."""

from contextlib import nullcontext
from itertools import product

import click

from benchmarks.command import POSITIVE, benchmark, several, some_of
from benchmarks.report import Table
from benchmarks.trial import Bench

HANDLERS = {"noop": "noop", "insert": "insert", "contend": "contend", "open-transaction": "noop"}
HELD_FOR = 5
"""An open transaction does its harm by degrees, so its trial is this many times as long."""


@benchmark("claim", seconds=1)
@some_of("--workload", list(HANDLERS))
@several("--workers", POSITIVE, [1, 2, 4, 8], "Worker processes.")
@several("--slots", POSITIVE, [100, 10, 1000], "Each worker's concurrency.")
@click.option("--grid", is_flag=True, help="Try every pair of --workers and --slots, for every workload.")
async def claim(bench: Bench, workload: list[str], workers: list[int], slots: list[int], grid: bool) -> list[Table]:
    """Jobs per second, over worker processes and slots.

    It varies --workers at the first of --slots, then --slots at the first of --workers.

    \b
    noop              the handler does nothing
    insert            it adds one INSERT to its unit of work
    contend           it updates one of 100 rows
    open-transaction  noop, beside a transaction that stays open: first pair only, five times as long
    """
    shapes = [(count, slots[0]) for count in workers] + [(workers[0], size) for size in slots[1:]]
    cells = [
        (name, *shape)
        for name in workload
        for shape in (product(workers, slots) if grid else shapes[: 1 if name == "open-transaction" else None])
    ]
    bench.expect(len(cells))
    rows = [
        {"workload": name, "workers": count, "slots": size, "jobs/s": await _throughput(bench, name, count, size)}
        for name, count, size in cells
    ]
    return [Table("Throughput", rows, labels=["workload", "workers", "slots"], plotted=["jobs/s"])]


async def _throughput(bench: Bench, workload: str, workers: int, slots: int) -> float:
    held = workload == "open-transaction"
    stretch = HELD_FOR if held else 1
    label = f"{workload}, {workers} x {slots} slots"
    async with (
        bench.trial(label, handler=HANDLERS[workload], worker={"concurrency": slots}) as trial,
        trial.db.snapshot_held() if held else nullcontext(),
    ):
        await trial.start([None] * bench.jobs_for(stretch * min(35_000, 1000 * workers * slots)), workers)
        return await trial.drain(limit=stretch * bench.seconds)
