"""What one claim costs beside a small and a large backlog.

The public API cannot time a claim apart from the handlers and the commit, so this file calls the store.
"""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from statistics import median

from asyncjobs import Jobs
from asyncjobs._store import transitions
from benchmarks.checks import check_equal
from benchmarks.database import Sandbox
from benchmarks.report import Row, Table
from benchmarks.scale.seeding import DAY, KIND, empty_queue, seed_waiting
from benchmarks.trial import Bench

ROUNDS = 30
LARGEST_CLAIM = 50
TARGET = 1.5
BACKLOGS: dict[str, Callable[[Sandbox], dict[str, str]]] = {
    "one-lane": lambda db: {"lane": "'hot'"},
    "lane-each": lambda db: {"lane": "'lane-' || n", "turn_at": db.moment(0)},
    "delayed": lambda db: {"run_at": db.moment(DAY)},
    "other-kinds": lambda db: {"kind": "'Other' || (n % 5)"},
    "paused": lambda db: {"queue": "'paused'"},
    "expired": lambda db: {"run_at": db.moment(-DAY), "expires_at": db.moment(-60)},
}
"""The columns of each backlog. Claims take jobs from the laned ones, and pass over the rest for newer, plain jobs."""


async def claim_cost(bench: Bench, rows: int, backlogs: list[str]) -> Table:
    measured = [row for name in backlogs for row in await _compare(bench, name, small=rows // 100, large=rows)]
    title = f"A claim beside {rows // 100:,} and {rows:,} waiting jobs"
    return Table(title, measured, ["backlog", "tables"], ["ratio"])


async def _compare(bench: Bench, name: str, small: int, large: int) -> list[Row]:
    # All the rounds together leave at least half of the small backlog.
    rounds = max(1, min(ROUNDS, small // 4))
    limit = max(1, min(LARGEST_CLAIM, small // 4 // rounds))
    expected = 1 if name == "one-lane" else limit
    async with bench.step(f"claim, {name}"), AsyncExitStack() as stack:
        queues = [await stack.enter_async_context(empty_queue(bench.database)) for _ in range(2)]
        laned = "lane" in BACKLOGS[name](queues[0][1])
        for (jobs, db), size in zip(queues, (small, large), strict=True):
            await db.keep_unanalysed()
            await jobs.pause("paused")
            await seed_waiting(db, size, **BACKLOGS[name](db))
            if not laned:
                await seed_waiting(db, 2 * rounds * limit)
        measured: list[Row] = []
        for tables in ("never analysed", "analysed"):
            if tables == "analysed":
                for _, db in queues:
                    await db.analyse()
            # By turns, so that whatever else the machine does slows both sizes alike.
            times = [[await _claim(*queue, laned, limit, expected) for queue in queues] for _ in range(rounds)]
            few, many = (1000 * median(size) for size in zip(*times, strict=True))
            figures = {"small ms": few, "large ms": many, "ratio": many / few, "target": TARGET}
            measured.append({"backlog": name, "tables": tables, **figures, "met": many / few <= TARGET})
    return measured


async def _claim(jobs: Jobs, db: Sandbox, laned: bool, limit: int, expected: int) -> float:
    write, token = jobs._app.store.driver.write, transitions.new_token()
    start = time.perf_counter()
    claim = await transitions.claim(
        write, track=int(laned), limit=limit, kinds=[KIND], queues=None, token=token, lease=60
    )
    elapsed = time.perf_counter() - start
    check_equal("jobs claimed", len(claim.rows), expected)
    await db.value(f"DELETE FROM {{prefix}}jobs WHERE id IN ({', '.join(str(row[0]) for row in claim.rows)})")
    return elapsed
