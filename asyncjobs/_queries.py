"""The three ways to read, which transactions and units of work share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from asyncjobs._store.driver import Row


class Queries(ABC):
    __slots__ = ()

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        """All the rows of a query. Rows index by name and by position."""
        return await self._fetch(sql, args, False)

    async def fetchrow(self, sql: str, *args: Any) -> Row | None:
        """The first row, or None."""
        rows = await self._fetch(sql, args, True)
        return rows[0] if rows else None

    async def fetchval(self, sql: str, *args: Any) -> Any:
        """The first column of the first row, or None."""
        rows = await self._fetch(sql, args, True)
        return rows[0][0] if rows else None

    @abstractmethod
    async def _fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]: ...
