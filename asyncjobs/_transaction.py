"""What `jobs.transaction()` gives."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from asyncjobs._errors import UsageError
from asyncjobs._queries import Queries
from asyncjobs._store.driver import Row, Session
from asyncjobs._store.scope import Scope, enclosing
from asyncjobs._store.writes import Batch


class Transaction(Queries):
    """An open transaction. Every `jobs.enqueue` awaited inside it commits or rolls back with it."""

    __slots__ = ("_scope",)

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @property
    def connection(self) -> Any:
        """The raw asyncpg or aiosqlite connection."""
        self._check_open()
        return self._scope.raw()

    async def execute(self, sql: str, *args: Any) -> int:
        """Run a statement, and return the rows changed."""
        async with self._turn() as session:
            return await session.apply([Batch(sql, [args], script=True)])

    async def _fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        async with self._turn() as session:
            return await session.fetch(sql, args, first)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Session]:
        # Inside a nested block, the connection is reached through its savepoint.
        inner = enclosing(self._scope.owner, writing=False)
        scope = inner if inner is not None and inner.root is self._scope.root else self._scope
        async with scope.lock:
            self._check_open()
            async with scope.visited() as session:
                yield session

    def _check_open(self) -> None:
        if self._scope.ending is not None:
            raise UsageError("the transaction has ended")
