"""SQLite on the event loop's own thread, for Pyodide, which has no other."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, TypeVar

from asyncjobs._store.driver import Session
from asyncjobs._store.sqlite.browser.connection import Connection
from asyncjobs._store.sqlite.connection import Lendable
from asyncjobs._store.sqlite.driver import SqliteDriver
from asyncjobs._store.sqlite.session import BorrowedSession, Link

T = TypeVar("T")


class InlineDriver(SqliteDriver):
    async def connect(self, *, create: bool) -> Link:
        # Waiting for a lock inside SQLite would stop the task that holds it.
        connection = sqlite3.connect(
            self.uri(create=create), uri=True, timeout=0, isolation_level="IMMEDIATE", factory=Lendable
        )
        return self.link(connection)

    def link(self, connection: sqlite3.Connection) -> Link:
        return InlineLink(connection, lambda: asyncio.sleep(0))

    def listening(self, hear: Callable[[str], None] | None) -> AbstractAsyncContextManager[object]:
        return nullcontext()  # there are no other processes

    def borrow(self, connection: object) -> Session | None:
        return BorrowedSession(self.catalog, connection._link) if isinstance(connection, Connection) else None


class InlineLink:
    """`afterwards` follows each piece of work, and must give other tasks a turn."""

    def __init__(self, connection: sqlite3.Connection, afterwards: Callable[[], Awaitable[None]]) -> None:
        self.raw: Any = Connection(self, connection)
        self._connection = connection
        self._afterwards = afterwards

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return work(self._connection)
        finally:
            await self._afterwards()

    async def interrupt(self) -> None:
        """No statement can be under way while another task runs."""

    async def close(self) -> None:
        self._connection.close()
