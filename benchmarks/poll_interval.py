"""Latency against idle load over poll intervals, and the interval to choose."""

import math
from collections.abc import Sequence

import click

from benchmarks.command import POSITIVE, Duration, benchmark, several
from benchmarks.idle import idle_cost
from benchmarks.report import Row, Table
from benchmarks.stats import percentile
from benchmarks.trial import Bench


@benchmark("poll-interval", seconds=3)
@several("--intervals", Duration(), ["50ms", "100ms", "200ms", "500ms", "1s"], "The poll intervals to try.")
@click.option("--rate", type=click.FloatRange(0, 10_000, min_open=True), default=50, help="Jobs arriving per second.")
@click.option("--workers", type=POSITIVE, default=2, help="Worker processes.")
@click.option("--p99", type=Duration(), default="250ms", help="The wait from enqueue to start that you can accept.")
async def poll_interval(bench: Bench, intervals: list[float], rate: float, workers: int, p99: float) -> list[Table]:
    """Recommend a poll interval for a latency target.

    It tries each interval with wake-ups on and off, and sets the wait from enqueue to start against the statements
    that the idle workers send. Jobs arrive at random moments, for --seconds or three intervals, whichever is longer.
    """
    cells = [(interval, notify) for notify in (True, False) for interval in sorted(intervals)]
    bench.expect(len(cells))
    rows = [await _try(bench, interval, notify, rate, workers) for interval, notify in cells]
    plotted = ["p99 ms", "idle statements/s"]
    return [
        Table(
            "Poll intervals, wake-ups on and off", rows, ["wake-ups", "interval"], plotted, notes=recommend(rows, p99)
        )
    ]


async def _try(bench: Bench, interval: float, notify: bool, rate: float, workers: int) -> Row:
    wake_ups = "on" if notify else "off"
    label = f"every {interval:g} s, wake-ups {wake_ups}"
    async with bench.trial(label, jobs={"poll_interval": interval, "notify": notify}, trace=True) as trial:
        await trial.start(workers=workers)
        # Whole intervals, so that the count of polls is not rounded.
        idle = await idle_cost(trial, interval * math.ceil(bench.seconds / 3 / interval))
        waits = await trial.trickle(rate, max(bench.seconds, 3 * interval))
        await trial.finish()
    return {
        "wake-ups": wake_ups,
        "interval": interval,
        "jobs": len(waits),
        "p50 ms": percentile(waits, 50),
        "p99 ms": percentile(waits, 99),
        "idle statements/s": idle.statements,
        "idle CPU %": idle.cpu * 100,
    }


def recommend(rows: Sequence[Row], p99: float) -> list[str]:
    """The longest interval that met the target, as did every shorter one: a lucky long one does not count."""
    lines = []
    for wake_ups, case in (("on", "while wake-ups arrive"), ("off", "even without wake-ups, as behind PgBouncer")):
        best = None
        for row in sorted((row for row in rows if row["wake-ups"] == wake_ups), key=lambda row: row["interval"]):
            if row["p99 ms"] > p99 * 1000:
                break
            best = row["interval"]
        lines.append(f"For a p99 of {p99 * 1000:g} ms {case}:")
        lines.append(f"    jobs = Jobs(poll_interval={best:g})" if best else "    the shortest interval missed it")
    return lines
