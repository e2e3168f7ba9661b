"""What a worker takes from its host: memory, idle CPU and time on the event loop."""

import asyncio
import math

import psutil

from benchmarks.idle import idle_cost
from benchmarks.report import Row, Table
from benchmarks.scale.seeding import seed_waiting
from benchmarks.stats import percentile
from benchmarks.trial import Bench

SAMPLE = 0.1


async def memory(bench: Bench, rows: int) -> Table:
    measured = [await _memory(bench, backlog) for backlog in (rows // 100, rows)]
    return Table("A worker's memory as it drains a backlog, MiB", measured, ["backlog"], ["peak"])


async def _memory(bench: Bench, backlog: int) -> Row:
    async with bench.trial(f"memory over {backlog:,} jobs") as trial:
        await seed_waiting(trial.db, backlog)
        trial.lanes += [None] * backlog
        await trial.start()
        worker, samples = psutil.Process(trial.workers[0].pid), list[tuple[int, float]]()
        while len(trial.runs) < backlog:
            await asyncio.sleep(SAMPLE)
            await trial.more_runs()  # Which also keeps the record of them out of the worker's memory.
            samples.append((len(trial.runs), worker.memory_info().rss / 2**20))
        await trial.finish()
    marks = {
        f"at {part}%": next(rss for done, rss in samples if done * 100 >= backlog * part) for part in (10, 50, 100)
    }
    return {"backlog": backlog, **marks, "peak": max(rss for _, rss in samples)}


async def idle(bench: Bench) -> Table:
    async with bench.trial("an idle worker", jobs={"poll_interval": 1}, trace=True) as trial:
        await trial.start()
        cost = await idle_cost(trial, math.ceil(bench.seconds))
        await trial.trickle(rate=100, seconds=0.01)  # It was idle, not dead.
        await trial.finish()
    measured = [
        {"figure": "% of a core", "value": cost.cpu * 100, "target": 1},
        {"figure": "statements per poll", "value": cost.statements, "target": 3},
    ]
    notes = [f"It also reads data_version {cost.change_checks:.0f} times a second."] if cost.change_checks else []
    return Table("An idle worker", measured, ["figure"], ["value"], notes)


async def loop_delay(bench: Bench) -> Table:
    measured = [await _loop_delay(bench, handler) for handler in ("noop", "insert")]
    return Table("A busy worker's delay of its event loop, ms", measured, ["handler"], ["p99"])


async def _loop_delay(bench: Bench, handler: str) -> Row:
    async with bench.trial(f"event-loop delay, {handler}", handler=handler) as trial:
        await trial.start([None] * bench.jobs_for(25_000))
        delays: list[float] = []
        for _ in range(math.ceil(bench.seconds / SAMPLE)):
            delays += [1000 * delay for delay in await trial.workers[0].order("loop_delays", seconds=SAMPLE)]
            if not await trial.busy():
                break
        await trial.finish()
    return {
        "handler": handler,
        "p50": percentile(delays, 50),
        "p99": percentile(delays, 99),
        "worst": max(delays),
        "target p99": 10,
    }
