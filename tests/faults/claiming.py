"""The store's claim by itself, for tests that must hold it open or count what it reads."""

from asyncjobs._store import transitions


async def claim(jobs, *, laned, limit=10):
    """Claim `Step` jobs in the enclosing `jobs.transaction()`, and return their ids."""
    async with jobs._app.store.steering(0) as call:
        claimed = await transitions.claim(
            call, track=int(laned), limit=limit, kinds=["Step"], queues=None, token=transitions.new_token(), lease=600
        )
    return [row[0] for row in claimed.rows]
