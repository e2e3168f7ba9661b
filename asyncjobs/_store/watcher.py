"""Serves every `wait` of a process with one query at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from asyncjobs._errors import JobNotFound, UsageError
from asyncjobs._records import JobRecord, to_record
from asyncjobs._store.driver import Driver, Trouble
from asyncjobs._tasks import Alarm, detached, end

# Jobs that end in this process are reported at once. For the others it looks less and less often.
_SHORTEST, _LONGEST = 0.005, 0.25


class Watcher:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        #: For each job, the waiters and the tenant that each is confined to.
        self._waiters: dict[int, dict[asyncio.Future[JobRecord], str | None]] = defaultdict(dict)
        self._to_read: set[int] = set()
        self._alarm = Alarm()
        self._task: asyncio.Task[None] | None = None

    async def wait(self, id: int, tenant: str | None) -> JobRecord:
        answer: asyncio.Future[JobRecord] = asyncio.get_running_loop().create_future()
        waiters = self._waiters[id]
        waiters[answer] = tenant
        self.ended({id})
        if self._task is None:
            self._task = detached(self._watch(), "asyncjobs watcher")
        try:
            return await answer
        finally:
            del waiters[answer]
            if not waiters:
                del self._waiters[id]
                if not self._waiters:
                    self._alarm.ring()

    def ended(self, ids: Iterable[int]) -> None:
        if self._waiters and (wanted := self._waiters.keys() & ids):
            self._to_read |= wanted
            self._alarm.ring()

    async def close(self) -> None:
        self._fail(UsageError("the connection to the queue was closed"))
        if self._task is not None:
            await end(self._task)

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        pause, next_sweep = _SHORTEST, loop.time() + _SHORTEST
        try:
            while self._waiters:
                await self._alarm.wait(next_sweep - loop.time())
                if sweep := loop.time() >= next_sweep - 0.001:
                    pause = min(pause * 1.5, _LONGEST)
                    next_sweep = loop.time() + pause
                if self._to_read:
                    pause, next_sweep = _SHORTEST * 4, min(next_sweep, loop.time() + _SHORTEST * 4)
                try:
                    await self._look(sweep)
                except Exception as error:
                    if self._driver.trouble(error) is Trouble.FAULT:
                        self._fail(error)
                    await asyncio.sleep(_LONGEST)
        finally:
            self._task = None

    async def _look(self, sweep: bool) -> None:
        ids, self._to_read = self._to_read, set()
        if sweep and (others := self._waiters.keys() - ids):
            ids |= others - {row[0] for row in await self._driver.read("find.unfinished", {"ids": list(others)})}
        if not ids:
            return
        # Only those who waited before the read may be told that their job does not exist.
        asked = {id: list(self._waiters[id].items()) for id in ids if id in self._waiters}
        try:
            rows = await self._driver.read("find.records", {"ids": list(ids), "limit": len(ids)})
        except Exception:
            self.ended(ids)
            raise
        records = {row[0]: to_record(row) for row in rows}
        for id, waiters in asked.items():
            record = records.get(id)
            for answer, tenant in waiters:
                with suppress(asyncio.InvalidStateError):
                    if record is None or tenant not in (None, record.tenant):
                        answer.set_exception(JobNotFound(f"there is no job {id}: it is deleted, purged or uncommitted"))
                    elif record.state.finished:
                        answer.set_result(record)

    def _fail(self, error: Exception) -> None:
        for waiters in self._waiters.values():
            for answer in waiters:
                if not answer.done():
                    answer.set_exception(error)
