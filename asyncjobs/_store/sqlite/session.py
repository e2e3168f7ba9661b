"""Statements on one SQLite connection. Each method is one trip to the connection's thread."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, Protocol, TypeVar

from asyncjobs._store.catalog import Catalog, Params
from asyncjobs._store.driver import Row, Session, SessionSettings
from asyncjobs._store.sqlite.binding import adapted, bind, numbered, split
from asyncjobs._store.writes import Batch

T = TypeVar("T")

# Bytes that someone has put into one row by hand must not fail the claim of all the others.
_any_text = methodcaller("decode", "utf-8", "surrogateescape")


class Link(Protocol):
    """A sqlite3 connection, and the way to reach it."""

    #: What `init` and handlers are given.
    raw: Any

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Call `work`, after all that was asked before. Cancelling the caller does not stop it."""

    async def interrupt(self) -> None: ...
    async def close(self) -> None: ...


def run_statements(connection: sqlite3.Connection, statements: Sequence[str], args: dict[str, Any]) -> list[Row]:
    """All the rows that the statements return."""
    cursor = connection.cursor()
    cursor.row_factory = None  # whatever the app has set on the connection
    args["now"] = time.time()  # only here, so that it is read after any wait for the write lock
    rows: list[Row] = []
    text_factory, connection.text_factory = connection.text_factory, _any_text
    try:
        for statement in statements:
            rows += cursor.execute(statement, args).fetchall()
    finally:
        connection.text_factory = text_factory
    return rows


class SqliteSession(Session):
    def __init__(self, catalog: Catalog, link: Link) -> None:
        super().__init__(catalog, link.raw)
        self.link = link

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    async def call(self, name: str, params: Params) -> Sequence[Row]:
        statements, args = bind(self.catalog, name, params)
        return await self.link.run(lambda connection: run_statements(connection, statements, args))

    async def run_script(self, text: str) -> None:
        await self.link.run(lambda connection: run_statements(connection, split(text), {}))

    async def configure(self, settings: SessionSettings) -> None:
        """SQLite has no session variables, and no row-level security to read them."""

    async def fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        def work(connection: sqlite3.Connection) -> list[Row]:
            cursor = connection.cursor()
            cursor.row_factory = sqlite3.Row
            try:
                cursor.execute(numbered(sql), adapted(args))
                return cursor.fetchmany(1) if first else cursor.fetchall()
            finally:
                cursor.close()

        return await self.link.run(work)

    async def apply(self, batches: Sequence[Batch]) -> int:
        def work(connection: sqlite3.Connection) -> int:
            changed = 0
            for batch in batches:
                if len(batch.arguments) > 1 and batch.expect is None:
                    connection.executemany(numbered(batch.sql), map(adapted, batch.arguments))
                    continue
                for args in batch.arguments:
                    changed = batch.check(self._execute(connection, batch.sql, args))
            return changed

        return await self.link.run(work)

    def _execute(self, connection: sqlite3.Connection, sql: str, args: Sequence[Any]) -> int:
        before = connection.total_changes
        cursor = connection.execute(numbered(sql), adapted(args))
        cursor.fetchall()  # rowcount is final only once RETURNING has been read
        if cursor.rowcount >= 0 or connection.total_changes == before:
            return max(cursor.rowcount, 0)
        # sqlite3 does not count the rows of a statement that starts with WITH.
        return int(run_statements(connection, [self.catalog.script("connection.changes")], {})[0][0])


class BorrowedSession(SqliteSession):
    async def join(self) -> None:
        if not self.in_transaction and self.raw.isolation_level is not None and not await self.link.run(_autocommits):
            await self.begin()


def _autocommits(connection: sqlite3.Connection) -> bool:
    """From Python 3.12, this overrules the isolation level."""
    return getattr(connection, "autocommit", None) is True
