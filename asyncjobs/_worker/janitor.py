"""Cancels expired jobs, purges old history and keeps the counts, all in small batches."""

import asyncio
import time
from collections.abc import Callable

from asyncjobs._run import Workplace
from asyncjobs._store import transitions
from asyncjobs._store.bell import LANED, PLAIN
from asyncjobs._store.outcome import EXPIRED, Unclaimed
from asyncjobs._store.stats import read_stats
from asyncjobs._tasks import Alarm

_BATCH = 1000
_FOLD_EVERY = 10.0


class Janitor:
    def __init__(self, workplace: Workplace, wake_claimers: Callable[[int], None]) -> None:
        self._app, self._store, self._driver = workplace.app, workplace.store, workplace.store.driver
        self._wake_claimers = wake_claimers
        self.expired, self.purgeable, self.tallied = Alarm(), Alarm(), Alarm()

    async def expire(self) -> None:
        await self.expired.wait()
        started = time.monotonic()
        if cancelled := await self.cancel_expired():
            self._wake_claimers(PLAIN | LANED)
            self._store.bell.ring(PLAIN | LANED)
        if cancelled == _BATCH:
            self.expired.ring()
        await _rest(started)

    async def cancel_expired(self) -> int:
        async with self._driver.transaction() as session:
            rows = await session.call("tidy.expired", {"limit": _BATCH})
            ids = await transitions.end(session.call, [Unclaimed(row[0], EXPIRED) for row in rows])
            await session.commit()
        self._store.watcher.ended(ids)
        self.tallied.ring()
        return len(ids)

    async def purge(self) -> None:
        await self.purgeable.wait()
        started = time.monotonic()
        rows = await self._driver.write("tidy.purge", {"retention": self._app.settings.retention, "limit": _BATCH})
        self.tallied.ring()
        if rows[0][0] == _BATCH:
            self.purgeable.ring()
        await _rest(started)

    async def fold(self) -> None:
        await self.tallied.wait()
        await self._driver.write("tidy.fold_tallies", {})
        await asyncio.sleep(_FOLD_EVERY)

    async def measure(self) -> None:
        """Refresh the backlog gauges, if anyone collects them, with a small share of the database's time."""
        started, settings = time.monotonic(), self._app.settings
        if (instruments := self._app.telemetry.instruments()) is not None:
            instruments.backlogs[settings.schema_name] = await read_stats(self._driver.read, None)
        await asyncio.sleep(max(settings.poll_interval * 5, 50 * (time.monotonic() - started)))

    def close(self) -> None:
        if (instruments := self._app.telemetry.instruments()) is not None:
            instruments.backlogs.pop(self._app.settings.schema_name, None)


async def _rest(started: float) -> None:
    """For as long as the batch took, to leave the database to the jobs."""
    await asyncio.sleep(time.monotonic() - started)
