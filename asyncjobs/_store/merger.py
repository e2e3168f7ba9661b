"""Merges enqueues that are under way at the same time into one statement, and so one commit."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from asyncjobs._errors import UsageError
from asyncjobs._store import inserts
from asyncjobs._store.bell import Bell
from asyncjobs._store.driver import Driver, Trouble
from asyncjobs._store.inserts import NewJob
from asyncjobs._tasks import detached, end

# Larger requests gain nothing from company, and would keep it waiting.
_SMALL_ROWS, _SMALL_BYTES = 100, 256 * 2**10
_MERGED_BYTES = 4 * 2**20


@dataclass(slots=True)
class _Request:
    jobs: Sequence[NewJob]
    size: int
    #: The ids, or None for "try by yourself".
    answer: "asyncio.Future[list[int | None] | None]"


class Merger:
    """It never waits to fill a batch: what arrives during one statement makes up the next."""

    def __init__(self, driver: Driver, bell: Bell) -> None:
        self._driver = driver
        self._bell = bell
        self._requests: deque[_Request] = deque()
        self._idle = asyncio.Event()
        self._idle.set()
        self._commit_seconds = 0.0
        self._writer: asyncio.Task[None] | None = None

    async def enqueue(self, jobs: Sequence[NewJob]) -> list[int | None]:
        if len(jobs) <= _SMALL_ROWS and (size := sum([len(job.payload) for job in jobs])) <= _SMALL_BYTES:
            request = _Request(jobs, size, asyncio.get_running_loop().create_future())
            if not self._idle.is_set():
                self._requests.append(request)
            else:
                await self._write_first(request)
            if (ids := await request.answer) is not None:
                return ids
        return await self._alone(jobs)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._idle.wait()
        if self._writer is not None:
            await end(self._writer)

    async def _alone(self, jobs: Sequence[NewJob]) -> list[int | None]:
        for tries_left in reversed(range(5)):
            try:
                async with self._driver.transaction() as session:
                    ids = await inserts.insert_all(session.call, jobs)
                    await session.commit()
                break
            except Exception as error:
                if not tries_left or self._driver.trouble(error) is not Trouble.CONFLICT:
                    raise
        self._bell.ring(inserts.signal_for(jobs))
        return ids

    async def _write_first(self, request: _Request) -> None:
        """A caller with nobody ahead needs no task. Those who arrive meanwhile get one, which outlasts any of them."""
        self._idle.clear()
        try:
            await self._write([request])
        finally:
            if self._requests:
                self._writer = detached(self._write_all(), "asyncjobs enqueue")
            else:
                self._idle.set()

    async def _write_all(self) -> None:
        batch: list[_Request] = []
        try:
            while self._requests:
                if batch := self._take():
                    await self._write(batch)
        finally:
            self._writer = None
            self._idle.set()
            if batch or self._requests:
                self._fail([*batch, *self._requests], UsageError("the connection to the queue was closed"))
                self._requests.clear()

    def _take(self) -> list[_Request]:
        batch, rows, size = [], 0, 0
        while self._requests and rows < inserts.MAX_ROWS - _SMALL_ROWS and size < _MERGED_BYTES:
            request = self._requests.popleft()
            if not request.answer.cancelled():
                batch.append(request)
                rows += len(request.jobs)
                size += request.size
        return batch

    async def _write(self, batch: list[_Request]) -> None:
        jobs = [job for request in batch for job in request.jobs]
        signal = inserts.signal_for(jobs)
        message, started = self._bell.with_own_commit(signal, self._commit_seconds), time.monotonic()
        ids: list[int | None] | None = None
        try:
            # Only a waiting key can meet another transaction's lock, and the others must not wait with it.
            keyed = any(job.waiting_key for job in jobs)
            ids = await inserts.insert(self._driver.write, jobs, impatient=keyed, signal=message)
        except Exception as error:
            trouble = self._driver.trouble(error)
            # After a cut the jobs may exist, so writing them again could double them.
            if trouble in (Trouble.CUT, Trouble.UNAVAILABLE) or (trouble is Trouble.FAULT and len(batch) == 1):
                self._fail(batch, error)
        else:
            self._commit_seconds = time.monotonic() - started
            self._bell.ring(signal, sent=message is not None)
        start = 0
        for request in batch:
            if not request.answer.done():
                request.answer.set_result(ids and ids[start : start + len(request.jobs)])
            start += len(request.jobs)
        batch.clear()

    @staticmethod
    def _fail(requests: list[_Request], error: Exception) -> None:
        for request in requests:
            if not request.answer.done():
                request.answer.set_exception(error)
