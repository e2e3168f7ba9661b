"""SQLite through aiosqlite, which gives each connection a thread."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, TypeVar

import aiosqlite

from asyncjobs._store.driver import Session
from asyncjobs._store.sqlite.connection import Lendable
from asyncjobs._store.sqlite.driver import BUSY_TIMEOUT, SqliteDriver
from asyncjobs._store.sqlite.session import BorrowedSession, Link

T = TypeVar("T")


class ThreadLink:
    def __init__(self, raw: aiosqlite.Connection) -> None:
        self.raw: Any = raw

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        # aiosqlite has no public way to run a whole transaction in one trip on a connection that the app opened.
        # It logs the function at debug level; a closure, unlike a partial, shows none of its data.
        result: T = await self.raw._execute(work, self.raw._conn)
        return result

    async def interrupt(self) -> None:
        await self.raw.interrupt()

    async def close(self) -> None:
        await self.raw.close()


class ThreadedDriver(SqliteDriver):
    async def connect(self, *, create: bool) -> Link:
        uri = self.uri(create=create)
        # With IMMEDIATE, what a handler writes after a commit of its own is in a transaction again, and so fenced.
        connection = aiosqlite.connect(
            uri, uri=True, timeout=BUSY_TIMEOUT, isolation_level="IMMEDIATE", factory=Lendable
        )
        connection._thread.daemon = True  # or a loop that ends without closing it would keep the process alive
        opening = asyncio.ensure_future(connection)
        try:
            return ThreadLink(await asyncio.shield(opening))
        except BaseException:
            await asyncio.gather(opening, return_exceptions=True)
            await connection.close()
            await asyncio.to_thread(connection._thread.join)  # aiosqlite does not wait for it when connecting fails
            raise

    def borrow(self, connection: object) -> Session | None:
        if isinstance(connection, aiosqlite.Connection):
            return BorrowedSession(self.catalog, ThreadLink(connection))
        return None
