"""A sqlite3 connection that can be lent to the app and taken back."""

import sqlite3
from typing import Any
from weakref import WeakSet


class Lendable(sqlite3.Connection):
    """A cursor that is left half read keeps an old snapshot, after which the connection can never write again."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()
        self._factories: tuple[Any, Any] | None = None

    def cursor(self, *args: Any) -> Any:
        cursor = super().cursor(*args)
        self._cursors.add(cursor)
        return cursor

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def remember(self) -> None:
        """What `take_back` goes back to."""
        self._factories = self.row_factory, self.text_factory

    def take_back(self) -> None:
        for cursor in list(self._cursors):
            cursor.close()
        self._cursors.clear()
        if self._factories is not None:
            self.row_factory, self.text_factory = self._factories
