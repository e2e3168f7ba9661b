"""Tables for people. Whatever a job holds goes through `text`, so it is never markup or a control character."""

import sys
from collections.abc import Collection
from datetime import datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from asyncjobs import State
from asyncjobs._formats import absolute, relative
from asyncjobs._log import printable

STATE_STYLES = {
    State.WAITING: "yellow",
    State.RUNNING: "cyan",
    State.COMPLETED: "green",
    State.CANCELLED: "magenta",
    State.DEAD: "red",
}
_UNLIMITED = 100_000


def stdout() -> Console:
    """Lines are fitted to a terminal, but left whole for grep."""
    return Console(width=None if sys.stdout.isatty() else _UNLIMITED, highlight=False, markup=False, emoji=False)


def table(*headings: str, numbers: Collection[str] = (), elastic: Collection[str] = ()) -> Table:
    """In a narrow terminal, only the `elastic` columns give way."""
    result = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        result.add_column(heading, justify="right" if heading in numbers else "left", no_wrap=heading not in elastic)
    return result


def text(value: object, style: str = "") -> Text:
    return Text("-", "dim") if value is None else Text(printable(value), style)


def cell(value: object, style: str = "") -> Text:
    """Cut short rather than wrapped, so that a row stays on one line."""
    result = text(value, style)
    result.no_wrap = True
    return result


def timestamp(moment: datetime | None) -> Text:
    if moment is None:
        return text(None)
    return Text.assemble(absolute(moment), (f" ({relative(moment)})", "dim"))
