"""Fill a queue with plain SQL, which makes a million rows in seconds."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from asyncjobs import Jobs
from benchmarks.database import Database, Sandbox

KIND = "Work"
DAY = 86_400
PAYLOAD = """'{"n":' || n || '}'"""
MIXED = {
    "kind": "CASE WHEN n % 1000 = 1 THEN 'Rare' ELSE 'Kind' || (n % 20) END",
    "queue": "CASE WHEN n % 10 = 2 THEN 'mail' ELSE 'default' END",
    "lane": "CASE WHEN n % 4 = 3 THEN 'customer:' || (n % 4000) END",
    "tenant": "CASE WHEN n % 2 = 0 THEN 'tenant-' || (n % 200) END",
}
"""An application's mix: 21 kinds, two queues, 1,000 lanes and 100 tenants."""


@asynccontextmanager
async def empty_queue(database: Database) -> AsyncIterator[tuple[Jobs, Sandbox]]:
    """A queue of its own, connected in this process."""
    async with database.sandbox() as db:
        jobs = Jobs(schema=db.schema)
        async with jobs.connect(db.url):
            yield jobs, db


async def seed_waiting(db: Sandbox, count: int, **columns: str) -> None:
    """Add due `Work` jobs. `columns` gives SQL for other values, in which `n` numbers the rows from 0."""
    await _insert(db, "jobs", count, {"kind": f"'{KIND}'", "payload": PAYLOAD, **columns})


async def seed_history(db: Sandbox, count: int = 1_000_000) -> None:
    """Give a new queue the past six days' finished jobs, with ids from 1. Of them 1% are cancelled and 0.1% dead."""
    moment = db.moment(f"(n - {count}) * {6 * DAY / count:f}")
    dead, cancelled = "n % 1000 = 5", "n % 100 = 6"
    columns = {
        **MIXED,
        **dict.fromkeys(["run_at", "created_at", "started_at", "finished_at"], moment),
        "id": "n + 1",
        "payload": PAYLOAD,
        "attempts": "1",
        "priority": "0",
        "state": f"CASE WHEN {dead} THEN 'dead' WHEN {cancelled} THEN 'cancelled' ELSE 'completed' END",
        "error": f"CASE WHEN {dead} THEN 'TimeoutError' WHEN {cancelled} THEN 'No longer needed' END",
    }
    await _insert(db, "history", count, columns)
    await db.use_up_ids(count)


async def _insert(db: Sandbox, table: str, count: int, columns: dict[str, str]) -> None:
    await db.value(
        f"WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}) "
        f"INSERT INTO {{prefix}}{table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} FROM numbers"
    )
