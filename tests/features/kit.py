"""What these tests add to the small app in tests/core/kit.py."""

import asyncio
from contextlib import suppress

from asyncjobs import Context, Job, Principal
from tests.core.kit import INSERT_NOTE

ACME = Principal("ann", "acme", {"read", "write"})
GLOBEX = Principal("gus", "globex", {"read"})


class Doomed(Job, max_attempts=1):
    pass


async def fail(job: Doomed):
    raise ValueError("no luck")


async def swallow_cancellation(ctx: Context):
    """A handler's body that writes, waits, and returns as if nothing had happened when it is cancelled."""
    ctx.db.add(INSERT_NOTE, "buffered")
    ctx.enqueue_on_commit(Doomed())
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    return "done"


async def move_back(database, table, column, seconds):
    """Let time pass for one column of one of the library's tables."""
    span = f"interval '{seconds} seconds'" if database.dialect == "postgres" else seconds
    await database.execute(f"UPDATE {database.table(table)} SET {column} = {column} - {span}")


async def expire(database):
    """Let every `expires` of up to a day run out."""
    await move_back(database, "jobs", "expires_at", 86400)
