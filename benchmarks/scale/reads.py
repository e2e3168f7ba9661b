"""The reading API, over a long history and a large backlog."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median
from typing import Any

from benchmarks.checks import CheckFailed, check_equal
from benchmarks.report import Table
from benchmarks.scale.seeding import MIXED, empty_queue, seed_history, seed_waiting
from benchmarks.trial import Bench

CALLS = 9
FILTERS: list[dict[str, Any]] = [
    {},
    *({"state": state} for state in ("waiting", "running", "completed", "cancelled", "dead")),
    {"kind": "Kind7"},
    {"kind": "Rare"},
    {"kind": "Absent"},
    {"queue": "default"},
    {"queue": "mail"},
    {"lane": "customer:7"},
    {"tenant": "tenant-8"},
    {"state": "dead", "kind": "Kind5"},
]


async def reads(bench: Bench, rows: int) -> Table:
    waiting = rows // 10
    async with bench.step("reads"), empty_queue(bench.database) as (jobs, db):
        await seed_history(db, rows)
        await seed_waiting(db, waiting, **MIXED)
        await db.analyse()
        check_equal("jobs waiting", await jobs.count(state="waiting"), waiting)
        calls: dict[str, Callable[[], Awaitable[object]]] = {
            "get, from history": partial(jobs.get, rows // 2),
            "get, waiting": partial(jobs.get, rows + waiting // 2),
            "count(state=waiting)": partial(jobs.count, state="waiting"),
            "stats()": jobs.stats,
        }
        for filters in [*FILTERS, {"after": rows // 2}]:
            name = f"find({', '.join(f'{key}={value}' for key, value in filters.items())})"
            calls[name] = partial(jobs.find, **filters)
            for record in await jobs.find(**filters):
                if any(getattr(record, key) != value for key, value in filters.items() if key != "after"):
                    raise CheckFailed(f"{name} returned job {record.id}")
        timed = [{"call": name, "ms": await _milliseconds(call)} for name, call in calls.items()]
    return Table(f"Reads, with {rows:,} jobs in history and {waiting:,} waiting", timed, ["call"], ["ms"])


async def _milliseconds(call: Callable[[], Awaitable[object]]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        await call()
        times.append(time.perf_counter() - start)
    return 1000 * median(times)
