"""SQLite: one connection that writes, taken in turns, and a few that only read."""

import asyncio
import os
import sqlite3
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from asyncjobs._errors import ConfigurationError, DatabaseUnavailable, UsageError
from asyncjobs._settings import Settings
from asyncjobs._store.catalog import Catalog, Params
from asyncjobs._store.driver import Driver, Init, Purpose, Row, Session, SessionSettings, Step, Trouble, WriteRefused
from asyncjobs._store.sqlite.binding import bind
from asyncjobs._store.sqlite.changes import Changes
from asyncjobs._store.sqlite.connection import Lendable
from asyncjobs._store.sqlite.session import Link, SqliteSession, run_statements

T = TypeVar("T")

#: SQLite's own wait cannot be cancelled, so it is short, and repeated until the lock timeout.
BUSY_TIMEOUT = 0.25
_LOCK_TIMEOUT = 30.0
_OLDEST_VERSION = (3, 39)


class SqliteDriver(Driver):
    one_writer = True
    size = 1

    def __init__(self, path: str, display: str, settings: Settings, init: Init | None) -> None:
        super().__init__(Catalog("sqlite", settings.schema_name), display)
        self.path = path
        self._init = init
        self._calm = min(max(settings.lease / 3, 0.5), 2)
        self._links: set[Link] = set()
        self._closed = False
        self._writer: Link | None = None
        self._writing = asyncio.Lock()
        # The app's transactions queue here first, so that a renewal never waits for more than one of them.
        self._lending = asyncio.Lock()
        self._readers: list[Link] = []
        self._reading = asyncio.Semaphore(settings.pool_size)
        self._changes = Changes(self._data_version)

    @abstractmethod
    async def connect(self, *, create: bool) -> Link: ...

    def uri(self, *, create: bool) -> str:
        return f"{Path(self.path).as_uri()}?mode={'rwc' if create else 'rw'}"

    def exists(self) -> bool:
        return os.path.exists(self.path)

    async def open(self, *, create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise ConfigurationError(f"SQLite {sqlite3.sqlite_version} is too old: asyncjobs needs 3.39 or later")
        self._writer = await self._open_link(writer=True, create=create)
        self.identity = await self.identify(SqliteSession(self.catalog, self._writer))

    async def identify(self, session: Session) -> object:
        file = str((await session.call("connection.identity", {}))[0][2])
        return file and os.path.realpath(file)

    async def close(self) -> None:
        self._closed = True
        await asyncio.shield(asyncio.gather(*map(self._drop, list(self._links))))

    async def write(self, name: str, params: Params) -> Sequence[Row]:
        statements, args = bind(self.catalog, name, params)
        begin = self.catalog.script("transaction.begin")

        def work(connection: sqlite3.Connection) -> list[Row]:
            with connection:  # commits, or rolls back
                connection.execute(begin)
                return run_statements(connection, statements, args)

        await self._take(self._writing, _LOCK_TIMEOUT)
        try:
            writer = await self._open_writer()
            return await self._once_unlocked(lambda: writer.run(work), _LOCK_TIMEOUT)
        finally:
            self._writing.release()

    async def read(self, name: str, params: Params) -> Sequence[Row]:
        async with self._reader() as session:
            return await session.call(name, params)

    async def vital(self, name: str, params: Params, *, writes: bool) -> Sequence[Row]:
        if writes:
            return await self.write(name, params)
        async with self._reader(limited=False) as session:
            return await session.call(name, params)

    async def query(self, sql: str, args: Sequence[Any], first: bool, settings: SessionSettings | None) -> list[Row]:
        async with self._reader() as session:
            try:
                return await session.fetch(sql, args, first)
            except sqlite3.OperationalError as error:
                if _code(error) == sqlite3.SQLITE_READONLY:
                    raise WriteRefused from error
                raise

    async def begin(self, purpose: Purpose, *, take_turns: bool = False) -> Session:
        # A handler waits as long as it takes: another's transaction must not cost it an attempt.
        timeout = None if purpose in Purpose.IN_HANDLER else _LOCK_TIMEOUT
        with ExitStack() as locks:
            if purpose in Purpose.APP | Purpose.IN_HANDLER:
                await self._take(self._lending, None)
                locks.callback(self._lending.release)
            await self._take(self._writing, timeout)
            locks.callback(self._writing.release)
            session = _WriterSession(self.catalog, await self._open_writer(), locks.pop_all(), self._drop)
        try:
            await self._once_unlocked(session.begin, timeout)
        except BaseException:
            await session.close()
            raise
        return session

    async def admit(self, locks: ExitStack, connect: Step, begin: Step) -> None:
        await self._lending.acquire()
        locks.callback(self._lending.release)
        await connect()  # here, waiting handlers do not empty the app's pool, and a full pool stalls no renewal
        await self._writing.acquire()
        locks.callback(self._writing.release)
        await self._once_unlocked(begin, None)

    def listening(self, hear: Callable[[str], None] | None) -> AbstractAsyncContextManager[object]:
        return self._changes.watched(hear)

    async def notify(self, signal: str) -> None:
        """Other processes notice the commit itself."""

    async def let_owners_renew(self) -> None:
        # A lease can lapse only because its owner was locked out. So wait until the lock has been free for a while.
        calm_since = time.monotonic()
        while time.monotonic() - calm_since < self._calm:
            await asyncio.sleep(self._calm / 10)
            asked = time.monotonic()
            await (await self.begin(Purpose.OWN)).close()
            if time.monotonic() - asked > self._calm / 2:
                calm_since = time.monotonic()

    def trouble(self, error: BaseException) -> Trouble:
        return Trouble.UNAVAILABLE if isinstance(error, DatabaseUnavailable) else Trouble.FAULT

    async def _take(self, lock: asyncio.Lock, timeout: float | None) -> None:
        try:
            async with asyncio.timeout(timeout if lock.locked() else None):
                await lock.acquire()
        except TimeoutError:
            raise self._locked() from None

    async def _once_unlocked(self, attempt: Callable[[], Awaitable[T]], timeout: float | None) -> T:
        started = time.monotonic()
        while True:
            try:
                return await attempt()
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
                if timeout is not None and time.monotonic() - started > timeout:
                    raise self._locked() from error
            await asyncio.sleep(0.001)

    def _locked(self) -> DatabaseUnavailable:
        return DatabaseUnavailable(f"{self.display} is locked: a transaction has been writing for {_LOCK_TIMEOUT:g} s")

    async def _data_version(self) -> object:
        # Asked of the writer, whose own commits do not count.
        writer = self._writer
        return writer and await SqliteSession(self.catalog, writer).call("connection.data_version", {})

    async def _open_writer(self) -> Link:
        if self._writer is None:
            self._writer = await self._open_link(writer=True)
        return self._writer

    @asynccontextmanager
    async def _reader(self, *, limited: bool = True) -> AsyncIterator[SqliteSession]:
        async with self._reading if limited else nullcontext():
            link = self._readers.pop() if self._readers else await self._open_link(writer=False)
            try:
                yield SqliteSession(self.catalog, link)
            except asyncio.CancelledError:
                await self._drop(link)  # its query would go on, and keep the next reader waiting
                raise
            finally:
                if link in self._links:
                    if link.raw.in_transaction:
                        await self._drop(link)  # it would go on reading an old snapshot
                    else:
                        self._readers.append(link)

    async def _open_link(self, *, writer: bool, create: bool = False) -> Link:
        if self._closed:
            raise UsageError("the connection to the queue has been closed")
        link = None
        try:
            link = await self.connect(create=create)
            self._links.add(link)
            session = SqliteSession(self.catalog, link)
            if writer:
                # Switching to WAL ignores the busy timeout.
                await self._once_unlocked(lambda: session.script("connection.journal"), _LOCK_TIMEOUT)
            await session.script("connection.setup")
            if self._init is not None:
                await self._init(link.raw)
                await link.run(partial(_end, sqlite3.Connection.commit))
            await link.run(lambda connection: cast("Lendable", connection).remember())
            if not writer:
                await session.script("connection.read_only")
        except BaseException as error:
            if link is not None:
                await self._drop(link)
            if isinstance(error, sqlite3.DatabaseError):
                raise DatabaseUnavailable(f"cannot open {self.display}: {error}") from error
            raise
        if self._closed:
            await self._drop(link)
        return link

    async def _drop(self, link: Link) -> None:
        if link is self._writer:
            self._writer = None
        if link in self._links:
            self._links.remove(link)
            if link in self._readers:
                self._readers.remove(link)
            with suppress(Exception):
                await link.interrupt()
            with suppress(Exception):
                await link.close()


class _WriterSession(SqliteSession):
    def __init__(self, catalog: Catalog, link: Link, locks: ExitStack, drop: Callable[[Link], Awaitable[None]]) -> None:
        super().__init__(catalog, link)
        self._locks: ExitStack | None = locks
        self._drop = drop
        self._committed = False

    async def commit(self) -> None:
        await self.link.run(partial(_end, sqlite3.Connection.commit))
        self._committed = True

    async def close(self, *, discard: bool = False) -> None:
        locks, self._locks = self._locks, None
        if locks is None:
            return
        with locks:
            if not discard and not self._committed:
                try:
                    # Unconditionally: a cancelled statement goes on, and a cancelled BEGIN takes the lock later.
                    await self.link.interrupt()
                    await self.link.run(partial(_end, sqlite3.Connection.rollback))
                except Exception:
                    discard = True
            if discard:
                await self._drop(self.link)


def _end(ending: Callable[[sqlite3.Connection], None], connection: sqlite3.Connection) -> None:
    cast("Lendable", connection).take_back()
    ending(connection)


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
