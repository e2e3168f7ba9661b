"""Statements on one of the app's psycopg connections."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from psycopg import AsyncRawCursor
from psycopg.pq import TransactionStatus

from asyncjobs._store.catalog import Params
from asyncjobs._store.driver import Row, Session
from asyncjobs._store.postgres.session import bind, rows_changed
from asyncjobs._store.writes import Batch


class PsycopgSession(Session):
    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.info.transaction_status != TransactionStatus.IDLE)

    async def join(self) -> None:
        if not self.in_transaction and not self.raw.autocommit:
            await self.call("connection.backend", {})  # psycopg begins before any statement

    async def call(self, name: str, params: Params) -> Sequence[Row]:
        text, args = bind(self.catalog, name, params)
        # Outside a routine, a plan that was kept would not suit the tables as they are now.
        return await self._rows(text, args, prepare=None if self.catalog.is_routine(name) else False)

    async def run_script(self, text: str) -> None:
        await self._rows(text, (), prepare=False)

    async def fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        rows = await self._rows(sql, args)
        return rows[:1] if first else rows

    async def apply(self, batches: Sequence[Batch]) -> int:
        changed = 0
        async with self._cursor() as cursor:
            for batch in batches:
                if len(batch.arguments) > 1:
                    await cursor.executemany(batch.sql, batch.arguments)
                else:
                    await cursor.execute(batch.sql, batch.arguments[0])
                    changed = batch.check(rows_changed(cursor.statusmessage))
        return changed

    async def _rows(self, sql: str, args: Sequence[Any], *, prepare: bool | None = None) -> list[Row]:
        async with self._cursor() as cursor:
            # In the app's pipeline, the result arrives only when a nested one ends.
            async with self.raw.pipeline() if self.raw.pgconn.pipeline_status else nullcontext():
                await cursor.execute(sql, args, prepare=prepare)
            return await cursor.fetchall() if cursor.description else []

    def _cursor(self) -> AsyncRawCursor[Row]:
        """It takes $n, and owes nothing to the connection's own cursor and row factories."""
        return AsyncRawCursor(self.raw, row_factory=_row_factory)


def _row_factory(cursor: Any) -> Callable[[Sequence[Any]], Row]:
    return _row_type(tuple(column.name for column in cursor.description or ()))


@lru_cache(maxsize=256)
def _row_type(names: tuple[str, ...]) -> Callable[[Sequence[Any]], Row]:
    places = {name: place for place, name in enumerate(names)}

    class NamedRow(tuple[Any, ...]):
        __slots__ = ()

        def __getitem__(self, key: Any, /) -> Any:
            return super().__getitem__(places[key] if isinstance(key, str) else key)

        def keys(self) -> tuple[str, ...]:
            return names

    return NamedRow
