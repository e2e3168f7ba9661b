"""Statements on one asyncpg connection."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

from asyncjobs._store.catalog import Catalog, Params
from asyncjobs._store.driver import Row, Session
from asyncjobs._store.writes import Batch

_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")
_NOT_COUNTABLE = re.compile("returning|;", re.IGNORECASE)
_WITHOUT_SCANS = ("transaction.", "connection.", "enqueue.", "relay")
_CHANGING = ("INSERT", "UPDATE", "DELETE", "MERGE")


def bind(catalog: Catalog, name: str, params: Params) -> tuple[str, list[Any]]:
    """A catalog statement with $n placeholders, and its arguments. Rows become one array for each column."""
    text, names = _numbered(catalog.render(name, params))
    if "rows" in params:
        columns = zip(params["columns"], zip(*params["rows"], strict=True), strict=True)
        # unnest pads with nulls, so a column that has nothing else need not be sent.
        params = {**params, **{name: list(v) for name, v in columns if v[0] is not None or v.count(None) < len(v)}}
    return text, [params.get(name) for name in names]


def rows_changed(status: str | None) -> int:
    return int(status.rpartition(" ")[2]) if status and status.startswith(_CHANGING) else 0


@lru_cache(maxsize=1024)
def _numbered(text: str) -> tuple[str, list[str]]:
    names = list(dict.fromkeys(_PARAMETER.findall(text)))
    return _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", text), names


class AsyncpgSession(Session):
    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.is_in_transaction())

    async def call(self, name: str, params: Params) -> Sequence[Row]:
        text, args = bind(self.catalog, name, params)
        if self.catalog.is_routine(name) or name.startswith(_WITHOUT_SCANS):
            return cast("list[Row]", await self.raw.fetch(text, *args))
        # The unnamed statement is planned each time, for these arguments and for the tables as they are now.
        return cast("list[Row]", await (await self.raw.prepare(text, name="")).fetch(*args))

    async def run_script(self, text: str) -> None:
        await self.raw.execute(text)

    async def fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        if first:
            row = await self.raw.fetchrow(sql, *args)
            return [] if row is None else [row]
        rows: list[Row] = await self.raw.fetch(sql, *args)
        return rows

    async def apply(self, batches: Sequence[Batch]) -> int:
        changed = 0
        for batch in batches:
            if len(batch.arguments) > 1 and batch.expect is None:
                await self.raw.executemany(batch.sql, batch.arguments)
            elif len(batch.arguments) > 1 and not _NOT_COUNTABLE.search(batch.sql):
                # executemany reports no counts, so have each statement return its own.
                counted = self.catalog.script("transaction.counted", statement=batch.sql)
                for row in await self.raw.fetchmany(counted, batch.arguments):
                    changed = batch.check(row[0])
            else:
                for args in batch.arguments:
                    changed = batch.check(rows_changed(await self._execute(batch, args)))
        return changed

    async def _execute(self, batch: Batch, args: Sequence[Any]) -> str | None:
        if ";" in batch.sql and not args and not batch.script:
            # Without arguments asyncpg would run it as a script, which could hold a COMMIT.
            statement = await self.raw.prepare(batch.sql, name="")
            await statement.fetch()
            return cast("str | None", statement.get_statusmsg())
        return cast("str", await self.raw.execute(batch.sql, *args))
