"""Stands in for aiosqlite, so that what an app does with a raw connection needs no change."""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any, Self

from asyncjobs._store.sqlite.session import Link


class Connection:
    """What `init` and handlers are given: the common calls of `aiosqlite.Connection`."""

    __slots__ = ("__weakref__", "_link", "_sqlite")

    def __init__(self, link: Link, sqlite: sqlite3.Connection) -> None:
        self._link = link
        self._sqlite = sqlite

    @property
    def in_transaction(self) -> bool:
        return self._sqlite.in_transaction

    @property
    def isolation_level(self) -> str | None:
        return self._sqlite.isolation_level

    @property
    def total_changes(self) -> int:
        return self._sqlite.total_changes

    @property
    def row_factory(self) -> Any:
        return self._sqlite.row_factory

    @row_factory.setter
    def row_factory(self, factory: Any) -> None:
        self._sqlite.row_factory = factory

    def cursor(self) -> "_Opening":
        return _Opening(lambda: self._link.run(lambda _: Cursor(self._link)))

    def execute(self, sql: str, parameters: Any = None) -> "_Opening":
        return _Opening(lambda: Cursor(self._link).execute(sql, parameters))

    def executemany(self, sql: str, parameters: Iterable[Any]) -> "_Opening":
        return _Opening(lambda: Cursor(self._link).executemany(sql, parameters))

    def executescript(self, sql_script: str) -> "_Opening":
        return _Opening(lambda: Cursor(self._link).executescript(sql_script))

    async def execute_fetchall(self, sql: str, parameters: Any = None) -> list[Any]:
        return await (await self.execute(sql, parameters)).fetchall()

    async def commit(self) -> None:
        await self._link.run(sqlite3.Connection.commit)

    async def rollback(self) -> None:
        await self._link.run(sqlite3.Connection.rollback)

    async def create_function(
        self, name: str, num_params: int, func: Callable[..., Any], deterministic: bool = False
    ) -> None:
        self._sqlite.create_function(name, num_params, func, deterministic=deterministic)


class Cursor:
    """The common calls of `aiosqlite.Cursor`. It reads all rows at once, so it never holds a snapshot open."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._rows: Iterator[Any] = iter(())
        self.arraysize = 1
        self.rowcount = -1
        self.lastrowid: int | None = None
        self.description: Any = None

    async def execute(self, sql: str, parameters: Any = None) -> Self:
        return await self._run(lambda connection: connection.execute(sql, parameters or ()))

    async def executemany(self, sql: str, parameters: Iterable[Any]) -> Self:
        return await self._run(lambda connection: connection.executemany(sql, parameters))

    async def executescript(self, sql_script: str) -> Self:
        return await self._run(lambda connection: connection.executescript(sql_script))

    async def fetchone(self) -> Any:
        return next(self._rows, None)

    async def fetchmany(self, size: int | None = None) -> list[Any]:
        return list(islice(self._rows, self.arraysize if size is None else size))

    async def fetchall(self) -> list[Any]:
        return list(self._rows)

    async def close(self) -> None:
        self._rows = iter(())

    async def __aiter__(self) -> AsyncIterator[Any]:
        for row in self._rows:
            yield row

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, statement: Callable[[sqlite3.Connection], sqlite3.Cursor]) -> Self:
        def work(connection: sqlite3.Connection) -> None:
            cursor = statement(connection)
            self._rows = iter(cursor.fetchall())
            self.rowcount, self.lastrowid, self.description = cursor.rowcount, cursor.lastrowid, cursor.description

        await self._link.run(work)
        return self


class _Opening:
    """Gives a cursor to `await` and to `async with` alike."""

    def __init__(self, open_cursor: Callable[[], Awaitable[Cursor]]) -> None:
        self._open = open_cursor

    def __await__(self) -> Generator[Any, None, Cursor]:
        return self._open().__await__()

    async def __aenter__(self) -> Cursor:
        self._cursor = await self._open()
        return self._cursor

    async def __aexit__(self, *exception: object) -> None:
        await self._cursor.close()
