"""Loads the hand-written SQL files. Their conventions are described in docs/architecture.md."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

Params = Mapping[str, Any]

_SECTION = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)
_OPTIONAL = re.compile(r"^-- if :(\w+)\n((?:.+\n)+)|^(.*\S) +-- if :(\w+)\n", re.MULTILINE)
_COMMENT = re.compile(r"^\s*--.*\n| +--.*$", re.MULTILINE)
_INCLUDE = re.compile(r"\{@(\w+)\}")  # of a file that sorts earlier
_SIGNATURE = re.compile(r"CREATE FUNCTION \{routine\}\((.*?)\)", re.DOTALL)

# A queue's statistics are always out of date: a plan made while the table was empty must still suit a million rows.
# Only a function can carry these settings without touching the connection, which may be the app's or a pooler's.
_PLANNED = """LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off"""


@dataclass(frozen=True)
class _Source:
    text: str
    conditions: tuple[str, ...]
    routine: tuple[str, str] | None = None  # its name, and the statement that creates it


class Catalog:
    """The statements of one dialect for one queue, named `file` or `file.section`."""

    def __init__(self, dialect: str, schema: str) -> None:
        self.schema = schema
        self._dialect = dialect
        self._rendered: dict[tuple[object, ...], str] = {}

    def render(self, name: str, params: Params) -> str:
        """The statement's text, with only those optional parts whose parameter is given."""
        source = _sources(self._dialect)[name]
        key = (name, *[params.get(each) is not None and params[each] is not False for each in source.conditions])
        if key not in self._rendered:
            kept = {condition for condition, given in zip(source.conditions, key[1:], strict=True) if given}
            text = _OPTIONAL.sub(
                lambda part: (part[2] or part[3] + "\n") if (part[1] or part[4]) in kept else "", source.text
            )
            self._rendered[key] = self._locate(_COMMENT.sub("", text))
        return self._rendered[key]

    def script(self, name: str, **literals: int | str) -> str:
        """The text of statements that cannot take parameters. The literals are never data."""
        text = self.render(name, {})
        return text.format(**literals) if literals else text

    def is_routine(self, name: str) -> bool:
        return _sources(self._dialect)[name].routine is not None

    def migrations(self) -> dict[str, str]:
        """The scripts that a database needs, by name, in the order to apply them."""
        numbered = _read_folder(self._dialect, "migrations")
        routines = dict(source.routine for source in _sources(self._dialect).values() if source.routine)
        return {name: self._locate(text) for name, text in (numbered | routines).items()}

    def _locate(self, text: str) -> str:
        quoted = f'"{self.schema}"' if self._dialect == "postgres" else self.schema
        return text.replace("{schema}", quoted).replace("{name}", self.schema)


@cache
def _sources(dialect: str) -> dict[str, _Source]:
    sources: dict[str, _Source] = {}
    for file, text in _read_folder(dialect).items():
        whole, *sections = _SECTION.split(text)
        named = {f"{file}.{name}": body for name, body in zip(sections[::2], sections[1::2], strict=True)}
        for name, body in (named or {file: whole}).items():
            sources[name] = _parse(name, _INCLUDE.sub(lambda part: sources[part[1]].text, body))
    return sources


def _parse(name: str, text: str) -> _Source:
    signature = _SIGNATURE.search(text)
    if signature is None:
        return _Source(text, tuple({part[1] or part[4] for part in _OPTIONAL.finditer(text)}))
    # Named by its content, so that each version of the library finds its own during a rolling deploy.
    text = text.replace("{planned}", _PLANNED)
    digest = hashlib.sha256("".join(_COMMENT.sub("", text).split()).encode()).hexdigest()
    routine = f"{name.replace('.', '_')}_{digest[:10]}"
    arguments = ", ".join(":" + "::".join(argument.split())[1:] for argument in signature[1].split(","))
    call = f"SELECT * FROM {{schema}}.{routine}({arguments})"
    return _Source(call, (), (routine, text.replace("{routine}", "{schema}." + routine)))


def _read_folder(*path: str) -> dict[str, str]:
    folder = files("asyncjobs").joinpath("/".join(("sql", *path)))
    scripts = sorted((file for file in folder.iterdir() if file.name.endswith(".sql")), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in scripts}
