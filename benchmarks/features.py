"""What each feature costs, beside the plain case."""

import subprocess
import sys
from statistics import median
from typing import Any

from benchmarks.command import benchmark, some_of
from benchmarks.report import Row, Table
from benchmarks.trial import Bench

LARGE = {"payload_bytes": 100_000}
ENQUEUES: dict[str, dict[str, Any]] = {
    "plain": {},
    "100 kB payload": LARGE,
    "unless_waiting, miss": {"enqueue": "miss"},
    "unless_waiting, hit": {"enqueue": "hit"},
    "in jobs.transaction()": {"enqueue": "transaction"},
    "in the caller's own transaction": {"enqueue": "connection"},
}
# With a rough rate, which only sizes the backlog.
HANDLERS: dict[str, tuple[float, dict[str, Any]]] = {
    "no-op": (40_000, {}),
    "100 kB payload": (1000, {"handler": "large", **LARGE}),
    "ctx.db.add": (30_000, {"handler": "insert"}),
    "ctx.db.fetch, then add": (6000, {"handler": "fetch"}),
    "ctx.db.begin, then execute": (3000, {"handler": "begin"}),
    "fails once, then succeeds": (6000, {"handler": "fail_once", "jobs": {"base_retry_delay": 0.001}}),
}
IMPORTS = ["import asyncjobs", "from pydantic import BaseModel"]
"""The second is the part of the first that most applications pay anyway."""


@benchmark("features", seconds=2)
@some_of("--part", ["enqueue", "handlers", "import"])
async def features(bench: Bench, part: list[str]) -> list[Table]:
    """What large payloads, transactions, unless_waiting and retries cost.

    \b
    enqueue   one call after another, in each way of enqueueing
    handlers  one worker at its defaults, with each kind of handler
    import    the time to import the library in a new process
    """
    parts: dict[str, Any] = {
        "enqueue": (ENQUEUES, _enqueue, "Enqueue, one at a time", "calls/s"),
        "handlers": (HANDLERS, _handle, "Handlers", "jobs/s"),
        "import": (IMPORTS, _import, "Import time", "ms"),
    }
    bench.expect(sum(len(parts[name][0]) for name in part))
    tables = []
    for cases, measure, title, unit in (parts[name] for name in part):
        rows: list[Row] = [{"case": case, unit: await measure(bench, case)} for case in cases]
        tables.append(Table(title, rows, ["case"], [unit]))
    return tables


async def _enqueue(bench: Bench, case: str) -> float:
    async with bench.trial(f"enqueue: {case}", **ENQUEUES[case]) as trial:
        return await trial.flood(bench.seconds)


async def _handle(bench: Bench, case: str) -> float:
    rate, settings = HANDLERS[case]
    async with bench.trial(f"handler: {case}", **settings) as trial:
        await trial.start([None] * bench.jobs_for(rate))
        # To the end: retries queue behind the first attempts, so a run cut short would count too few.
        return await trial.drain(limit=60 + 20 * bench.seconds)


async def _import(bench: Bench, case: str) -> float:
    program = f"from time import perf_counter as now; start = now(); {case}; print(now() - start)"
    async with bench.step(case):
        runs = range(bench.jobs_for(2.5))
        return 1000 * median(float(subprocess.check_output([sys.executable, "-c", program])) for _ in runs)
