"""PostgreSQL through asyncpg."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import asyncpg

from asyncjobs._errors import ConfigurationError, DatabaseUnavailable
from asyncjobs._settings import Settings
from asyncjobs._store.catalog import Catalog, Params
from asyncjobs._store.driver import (
    Driver,
    Init,
    Purpose,
    Row,
    Session,
    SessionSettings,
    Trouble,
    WriteRefused,
    idle_limit,
)
from asyncjobs._store.location import PostgresLocation
from asyncjobs._store.postgres.line import Line
from asyncjobs._store.postgres.pool import Pool
from asyncjobs._store.postgres.session import AsyncpgSession

_OLDEST_VERSION = 15
_STATEMENT_CACHE = 100


class PostgresDriver(Driver):
    one_writer = False

    def __init__(self, database: object, settings: Settings, init: Init | None) -> None:
        if isinstance(database, PostgresLocation):
            display, self.size = database.display, max(settings.pool_size, 2)  # a transaction, and a read beside it
        elif isinstance(database, asyncpg.Pool):
            display, self.size = "the app's pool", database.get_max_size() - 1  # a worker keeps one for its line
        else:
            raise ConfigurationError(f"database must be a URL or an asyncpg.Pool, not {type(database).__name__}")
        super().__init__(Catalog("postgres", settings.schema_name), display)
        self._database = database
        self._init = init
        self._lease_ms = idle_limit(settings.lease)
        self._patience = min(max(settings.lease / 3, 2), 10)
        self._pool = Pool(self.catalog, display)
        self._line_pool = Pool(self.catalog, display) if isinstance(database, PostgresLocation) else self._pool
        self._line = Line(self._line_pool, self._patience, self._pool.sever)
        # Handlers' transactions never take every connection: claims, commits and reads need some.
        self._handlers = asyncio.Semaphore(max(1, self.size - max(1, self.size // 5)))

    async def open(self, *, create: bool) -> None:
        if isinstance(self._database, PostgresLocation):
            cache = self._database.statement_cache_size
            await self._line_pool.open(self._database, 1, None, 0)
            pooler = await self._inspect(self._line_pool)
            await self._line_pool.close()
            # Behind a pooler each transaction may meet another server connection, which lacks prepared statements.
            cache = (0 if pooler else _STATEMENT_CACHE) if cache is None else cache
            await self._pool.open(self._database, self.size, self._init, cache)
            await self._line_pool.open(self._database, 1, self._init, cache)
        else:
            self._pool.pool = self._database
            await self._inspect(self._pool)

    async def _inspect(self, pool: Pool) -> bool:
        """Learn which database this is, and return whether a pooler stands in between."""
        session = await pool.acquire()
        try:
            version = session.raw.get_server_version().major
            if version < _OLDEST_VERSION:
                raise ConfigurationError(f"PostgreSQL {version} is too old: asyncjobs needs {_OLDEST_VERSION} or later")
            self.identity = await self.identify(session)
            pooler: bool = (await session.call("connection.backend", {}))[0][0] != session.raw.get_server_pid()
            session.clean = True
            return pooler
        finally:
            await session.close()

    async def close(self) -> None:
        await asyncio.gather(self._pool.close(), self._line_pool.close())

    async def write(self, name: str, params: Params) -> Sequence[Row]:
        session = await self._pool.acquire()
        # One connection can go silent by itself, as when a firewall forgets it.
        deadline = asyncio.get_running_loop().call_later(6 * self._patience, session.terminate)
        try:
            rows = await session.call(name, params)
            session.clean = True
            return rows
        except asyncpg.PostgresError:
            session.clean = True
            raise
        finally:
            deadline.cancel()
            await session.close()

    async def read(self, name: str, params: Params) -> Sequence[Row]:
        return await self.write(name, params)

    async def vital(self, name: str, params: Params, *, writes: bool) -> Sequence[Row]:
        return await self._line.call(name, params)

    async def query(self, sql: str, args: Sequence[Any], first: bool, settings: SessionSettings | None) -> list[Row]:
        try:
            return await self._query(sql, args, first, settings)
        except asyncpg.InvalidCachedStatementError:
            # A table has changed. asyncpg has dropped its caches, but tries again only outside a transaction.
            return await self._query(sql, args, first, settings)

    async def _query(self, sql: str, args: Sequence[Any], first: bool, settings: SessionSettings | None) -> list[Row]:
        session = await self._pool.acquire()
        try:
            await session.script("transaction.begin_read")
            if settings:
                await session.configure(settings)
            rows = await session.fetch(sql, args, first)
            await session.script("transaction.end_read")
            session.clean = True
            return rows
        except asyncpg.ReadOnlySQLTransactionError as error:
            raise WriteRefused from error
        finally:
            await session.close()

    async def begin(self, purpose: Purpose, *, take_turns: bool = False) -> Session:
        if purpose in Purpose.IN_HANDLER:
            await self._handlers.acquire()
            try:
                session = await self._pool.acquire()
            except BaseException:
                self._handlers.release()
                raise
            session.on_close = self._handlers.release
        else:
            session = await self._pool.acquire()
        session.exposed = purpose not in (Purpose.OWN, Purpose.SHARED)  # any of the app's statements may SET
        try:
            if purpose is Purpose.SHARED:
                session.on_close = asyncio.get_running_loop().call_later(6 * self._patience, session.terminate).cancel
                script = self.catalog.script("transaction.begin_shared", lease_ms=self._lease_ms)
                await session.run_script(script + (self.catalog.script("transaction.take_turns") if take_turns else ""))
            elif purpose is Purpose.ALONE:
                await session.script("transaction.begin_alone", lease_ms=self._lease_ms)
            elif purpose is Purpose.OWN:
                await session.script("transaction.begin_own", lease_ms=self._lease_ms)
            else:
                # At a stricter level, the fence could not touch a row whose lease has been renewed meanwhile.
                await session.begin_nestable("read_committed" if purpose is Purpose.JOB else None)
        except BaseException:
            await session.close()
            raise
        return session

    def listening(self, hear: Callable[[str], None] | None) -> AbstractAsyncContextManager[object]:
        if self.size < 1:
            raise ConfigurationError("a worker keeps one connection for its leases, so its pool needs max_size >= 2")
        return self._line.held(hear)

    async def notify(self, signal: str) -> None:
        await self.write("connection.notify", {"signal": signal})

    async def let_owners_renew(self) -> None:
        """Nothing here keeps a living worker from renewing."""

    def trouble(self, error: BaseException) -> Trouble:
        state = getattr(error, "sqlstate", None) or ""
        if isinstance(error, DatabaseUnavailable):
            return Trouble.UNAVAILABLE
        if state == "55P03":
            return Trouble.LOCKED
        if state.startswith("40") or getattr(error, "constraint_name", None) == "jobs_running":
            return Trouble.CONFLICT
        if state.startswith(("08", "57P", "25P03")) or isinstance(error, OSError | asyncpg.InternalClientError):
            return Trouble.CUT
        # asyncpg raises InterfaceError both for a closed connection and for bad arguments.
        if type(error) is asyncpg.InterfaceError and ("closed" in str(error) or "released" in str(error)):
            return Trouble.CUT
        return Trouble.FAULT

    def borrow(self, connection: object) -> Session | None:
        if isinstance(connection, asyncpg.Connection):
            return AsyncpgSession(self.catalog, connection)
        if (psycopg := sys.modules.get("psycopg")) and isinstance(connection, psycopg.AsyncConnection):
            from asyncjobs._store.postgres.psycopg import PsycopgSession

            return PsycopgSession(self.catalog, connection)
        return None
