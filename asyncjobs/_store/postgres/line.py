"""The one connection that workers keep to themselves, for wake-ups, polls and renewals."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from asyncjobs._errors import DatabaseUnavailable
from asyncjobs._store.catalog import Params
from asyncjobs._store.driver import Row
from asyncjobs._store.postgres.pool import Pool, PooledSession


class Line:
    """Its statements are quick, so silence here means that the link to the database is dead."""

    def __init__(self, pool: Pool, patience: float, on_silence: Callable[[], None]) -> None:
        self._pool = pool
        self._patience = patience
        self._on_silence = on_silence
        self._lock = asyncio.Lock()
        self._session: PooledSession | None = None
        self._users = 0
        self._hear: Callable[[str], None] | None = None

    @asynccontextmanager
    async def held(self, hear: Callable[[str], None] | None) -> AsyncIterator[None]:
        self._users += 1
        self._hear = hear
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                await self._hang_up()

    async def call(self, name: str, params: Params) -> Sequence[Row]:
        async with self._lock:
            deadline = time.monotonic() + self._patience
            try:
                async with asyncio.timeout(self._patience):
                    session = self._session or await self._connect()
                    return await session.call(name, params)
            except TimeoutError:
                # A deadline that fires late shows a blocked event loop, not a dead link.
                if self._session is not None and time.monotonic() - deadline < 0.1:
                    self._on_silence()
                await self._drop()
                raise DatabaseUnavailable(f"the database did not answer within {self._patience:g} s") from None
            except BaseException as error:
                if not isinstance(error, asyncpg.LockNotAvailableError):
                    await self._drop()
                raise

    async def _connect(self) -> PooledSession:
        session = self._session = await self._pool.acquire()
        if self._hear is not None:
            await session.raw.add_listener(session.catalog.schema, self._on_signal)
            session.raw.add_termination_listener(self._on_end)
        return session

    def _on_signal(self, connection: Any, pid: int, channel: str, signal: str) -> None:
        if self._hear is not None:
            self._hear(signal)

    def _on_end(self, connection: Any) -> None:
        # Signals are being missed. The poll that this sets off connects again.
        self._on_signal(connection, 0, "", "")

    async def _hang_up(self) -> None:
        if (session := self._session) is not None:
            with suppress(Exception):
                async with asyncio.timeout(0.5):
                    session.raw.remove_termination_listener(self._on_end)
                    await session.raw.remove_listener(session.catalog.schema, self._on_signal)
                    session.clean = True
            await self._drop()

    async def _drop(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close(discard=not session.clean)
