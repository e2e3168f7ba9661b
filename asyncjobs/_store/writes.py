"""Users' statements on their way to the database."""

import re
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from asyncjobs._errors import UnexpectedRowCount, UsageError

#: The SQL, its arguments, the rows that it must change, and whether it may share a commit.
Write = tuple[str, Sequence[Any], int | None, bool]

_IMMUTABLE = frozenset({int, str, float, bool, bytes, type(None), UUID, Decimal, date, datetime})
_FIRST_WORD = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+(\w*)", re.DOTALL)
_ENDS_TRANSACTION = frozenset({"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT"})
# These outlast their statement, so they would reach the other jobs in a shared commit.
_REACHES_NEIGHBOURS = re.compile(r"set_config|pg_settings|advisory|;\s*\S", re.IGNORECASE)


@dataclass(slots=True)
class Batch:
    """One statement, to be run once for each set of arguments."""

    sql: str
    arguments: list[Sequence[Any]]
    expect: int | None = None
    #: Whether it may be several statements, where the database takes that.
    script: bool = False

    def check(self, changed: int) -> int:
        if self.expect is not None and changed != self.expect:
            raise UnexpectedRowCount(f"expected {self.expect} rows to change, but {changed} did: {self.sql[:200]}")
        return changed


def buffered(sql: str, args: Sequence[Any], expect: int | None) -> Write:
    """A write to run later, with its arguments as they are now."""
    if not _IMMUTABLE.issuperset(map(type, args)):
        args = [bytes(arg) if isinstance(arg, memoryview) else deepcopy(arg) for arg in args]
    return sql, args, expect, check_statement(sql)


def batched(writes: Iterable[Write], *, counted: bool = False) -> list[Batch]:
    """The writes in their order, with each run of one statement as one batch. `counted` includes `expect`."""
    batches: list[Batch] = []
    running = None
    for sql, args, expect, plain in writes:
        if sql == running and expect == batches[-1].expect:
            batches[-1].arguments.append(args)
        else:
            batches.append(Batch(sql, [args], expect))
            running = sql if plain and (counted or expect is None) else None
    return batches


@lru_cache(maxsize=1024)
def check_statement(sql: str) -> bool:
    """Refuse a statement that would end the job's transaction. Returns whether it may share a commit."""
    match = _FIRST_WORD.match(sql)
    word = match[1].upper() if match else ""
    if word in _ENDS_TRANSACTION and not re.search(r"\bTO\b", sql, re.IGNORECASE):
        raise UsageError(f"ctx.db cannot run {word}: the worker begins and ends the job's transaction")
    return word in ("INSERT", "UPDATE", "DELETE") and not _REACHES_NEIGHBOURS.search(sql)
