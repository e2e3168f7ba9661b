"""A job's transaction on a connection from the app's SQLAlchemy engine."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Any, Self

from sqlalchemy import exc
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSessionTransaction

from asyncjobs._orm_session import JobSession
from asyncjobs._run import Run
from asyncjobs._store import orm
from asyncjobs._store.catalog import Params
from asyncjobs._store.driver import Row, Session, SessionSettings
from asyncjobs._store.writes import Batch

_CLEANUP_TIMEOUT = 1.0
_WRITES = re.compile(r"\b(?:INSERT|DELETE|MERGE|REPLACE\s+INTO|UPDATE\b.*\bSET)\b", re.IGNORECASE | re.DOTALL)


class OrmTransaction(Session):
    """The library's statements go straight to the driver; SQLAlchemy begins and ends the transaction."""

    orm: JobSession
    _connection: AsyncConnection
    _direct: Session
    _never_idle: bool

    def __init__(self, run: Run, engine: AsyncEngine, options: dict[str, Any]) -> None:
        self._store = run.workplace.store
        super().__init__(self._store.driver.catalog, None)
        self.engine = engine
        self._run = run
        self._options = options
        self._held = AsyncExitStack()
        self._discard = True
        self._users: list[asyncio.Task[Any]] = []
        self._savepoints: list[AsyncSessionTransaction] = []

    async def open(self) -> Self:
        try:
            locks = self._held.enter_context(ExitStack())  # released last, after the rollback
            await self._store.driver.admit(locks, self._connect, self._begin)
            self.orm = JobSession(self._run, self._connection, self._direct, self._options)
        except BaseException:
            await self.close(discard=True)
            raise
        return self

    async def _connect(self) -> None:
        connection = None
        while connection is None:
            with suppress(exc.TimeoutError):  # other handlers' transactions must not cost this one an attempt
                connection = await self.engine.connect()
        self._connection = connection
        self._held.push_async_callback(self._give_back)
        self.raw = await orm.driver_connection(connection)
        self._direct = await self._store.borrower.session(self.raw, "the engine")
        if connection.dialect.name == "sqlite":
            orm.unlock_before_closing(self.engine)
        self._never_idle = self.in_transaction  # sqlite3's `autocommit=False` begins again at once

    async def _begin(self) -> None:
        connection = self._connection
        try:
            await orm.join(connection, self._direct)
        except exc.OperationalError as error:
            raise (error.orig or error) from None  # the engine's own BEGIN met a lock, which the driver must recognise
        if connection.dialect.name == "sqlite":
            if self.in_transaction:  # the engine's own BEGIN is probably deferred, and would not wait for the lock
                await self._direct.script("transaction.rollback")
            await self._direct.begin()
        elif not self.in_transaction:  # AUTOCOMMIT, which the pool restores when it gets the connection back
            await connection.rollback()
            await connection.execution_options(isolation_level="READ COMMITTED")
            await orm.join(connection, self._direct)

    @property
    def in_transaction(self) -> bool:
        return self._direct.in_transaction

    async def call(self, name: str, params: Params) -> Sequence[Row]:
        if name.startswith("enqueue.") and self.orm.in_transaction():
            await self.orm.connection()  # sends the session's savepoints, so that its rollback leaves no job
        return await self._direct.call(name, params)

    async def run_script(self, text: str) -> None:
        await self._direct.run_script(text)

    async def script(self, name: str, **literals: int | str) -> None:
        # The savepoints of jobs.transaction() are the session's, so that the two nest and its objects roll back too.
        if name == "transaction.savepoint":
            savepoint = await self.orm.begin_nested()
            await self.orm.connection()
            self._savepoints.append(savepoint)
        elif name == "transaction.release_savepoint":
            await self._savepoints[-1].commit()
            self._savepoints.pop()
        elif name == "transaction.rollback_savepoint":
            await self._savepoints.pop().rollback()
        else:
            await super().script(name, **literals)

    async def configure(self, settings: SessionSettings) -> None:
        await self._direct.configure(settings)

    async def fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        if not _WRITES.search(sql):
            return await self._direct.fetch(sql, args, first)
        async with self.orm.written_beside():
            return await self._direct.fetch(sql, args, first)

    async def apply(self, batches: Sequence[Batch]) -> int:
        async with self.orm.written_beside():
            return await self._direct.apply(batches)

    async def prepare(self) -> None:
        self.orm.hand_to_worker()
        await self.orm.flush()

    async def commit(self) -> None:
        await self.orm.commit()
        await self._connection.commit()
        if self._left_open():  # with sqlite3's `autocommit=True`, commit() does nothing
            await self._direct.commit()

    async def close(self, *, discard: bool = False) -> None:
        # A task that is still using the connection must not go on inside its next user's transaction.
        self._users = self.orm.users() if hasattr(self, "orm") else []
        self._discard = discard or bool(self._users)
        await asyncio.shield(self._held.aclose())

    def _left_open(self) -> bool:
        return self.in_transaction and not self._never_idle

    async def _give_back(self) -> None:
        connection = self._connection
        try:
            if not self._discard:
                self._discard = True
                with suppress(Exception):
                    async with asyncio.timeout(_CLEANUP_TIMEOUT):
                        await connection.rollback()
                    # SQLAlchemy does not roll back after a commit that failed.
                    self._discard = self._left_open()
            if self._users and connection.dialect.name == "sqlite":
                with suppress(Exception):
                    await orm.roll_back_now(self.raw)
                # A cancelled task invalidates the connection itself, and aiosqlite hangs if two close it at once.
                await asyncio.wait(self._users, timeout=_CLEANUP_TIMEOUT)
            if self._discard:
                await connection.invalidate()
        finally:
            await connection.close()
            if hasattr(self, "orm"):
                await self.orm.end()
