"""Notices other connections' commits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from asyncjobs._tasks import detached, end

# Commits come in bursts, so it looks often after one, and rarely enough otherwise for an idle worker to stay idle.
_SHORTEST, _LONGEST = 0.002, 0.05


class Changes:
    def __init__(self, read_version: Callable[[], Awaitable[object]]) -> None:
        self._read_version = read_version
        self._users = 0
        self._task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watched(self, hear: Callable[[str], None] | None) -> AsyncIterator[None]:
        if hear is not None and self._task is None:
            self._task = detached(self._watch(hear), "asyncjobs changes")
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and self._task is not None:
                task, self._task = self._task, None
                await end(task)

    async def _watch(self, hear: Callable[[str], None]) -> None:
        seen, pause = None, _SHORTEST
        while True:
            pause = min(pause * 1.2, _LONGEST)
            with suppress(Exception):  # the poll meets the same error, and reports it
                version = await self._read_version()
                if version != seen:
                    seen, pause = version, _SHORTEST
                    hear("")
            await asyncio.sleep(pause)
