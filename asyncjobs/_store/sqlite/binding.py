"""Turns statements and arguments into the form that sqlite3 takes."""

import re
import sqlite3
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from pydantic_core import to_json

from asyncjobs._errors import UsageError
from asyncjobs._store.catalog import Catalog, Params

_NATIVE = frozenset({int, str, float, bytes, bool, type(None)})
_ROW_COLUMN = re.compile(r"\{row\.(\w+)\}")
# Strings, quoted names, comments and words are matched only to be passed over.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|\w[\w$]*|\$(\d+)|(\?)""", re.DOTALL)


class _Arguments(dict[str, Any]):
    def __missing__(self, name: str) -> None:
        """As on PostgreSQL, a parameter that is not given is null."""


def bind(catalog: Catalog, name: str, params: Params) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A catalog script's statements, and their arguments. Lists go as JSON."""
    arguments = _Arguments(params)
    varying = _fold_rows(arguments) if "rows" in params else ()
    for key, value in arguments.items():
        if type(value) is list:
            arguments[key] = to_json(value).decode()
    return split(catalog.render(name, params), varying), arguments


def _fold_rows(arguments: dict[str, Any]) -> tuple[str, ...]:
    """Taking a value out of JSON is costly, so bind once each column that all rows share. Returns the others."""
    varying = {}
    for column, values in zip(arguments["columns"], zip(*arguments["rows"], strict=True), strict=True):
        if values.count(values[0]) == len(values):
            arguments[f"row_{column}"] = values[0]
        else:
            varying[column] = values
    if len(varying) > 1:
        arguments["rows"] = list(zip(*varying.values(), strict=True))
    else:
        arguments["rows"] = list(next(iter(varying.values()), [0] * len(arguments["rows"])))
    return tuple(varying)


@lru_cache(maxsize=1024)
def split(script: str, varying: tuple[str, ...] = ()) -> tuple[str, ...]:
    def column(match: re.Match[str]) -> str:
        if match[1] not in varying:
            return f":row_{match[1]}"
        return "given.value" if len(varying) == 1 else f"(given.value ->> {varying.index(match[1])})"

    script = _ROW_COLUMN.sub(column, script)
    statements, pending = [], ""
    for line in script.splitlines(keepends=True):
        pending += line
        if sqlite3.complete_statement(pending):
            statements.append(pending.strip())
            pending = ""
    return tuple(statements)


@lru_cache(maxsize=1024)
def numbered(sql: str) -> str:
    """A user's statement with each $n as ?n. SQLite takes $n for a name, and binds names in order of appearance."""
    tokens = list(_TOKEN.finditer(sql))
    if any(token[1] for token in tokens) and any(token[2] for token in tokens):
        raise UsageError("a statement can use $1, $2 or ?, but not both")
    return _TOKEN.sub(lambda token: f"?{token[1]}" if token[1] else token[0], sql)


def adapted(args: Sequence[Any]) -> Sequence[Any]:
    return args if _NATIVE.issuperset(map(type, args)) else [_adapt(arg) for arg in args]


def _adapt(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(" ")  # as SQLite's own functions write it, so that the two compare
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, UUID | Decimal) else value
