"""Tables for people. Whatever a job holds goes through `text`, so it is never markup or a control character."""

import sys
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from rich.console import Console
from rich.table import Table
from rich.text import Text

from asyncjobs import State
from asyncjobs._log import printable

STATE_STYLES = {
    State.WAITING: "yellow",
    State.RUNNING: "cyan",
    State.COMPLETED: "green",
    State.CANCELLED: "magenta",
    State.DEAD: "red",
}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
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


def span(length: timedelta) -> str:
    """Its two largest units, as in `3h 12m`."""
    seconds, parts = round(abs(length.total_seconds())), list[str]()
    for unit, size in _UNITS:
        amount, seconds = divmod(seconds, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(parts[:2]).strip() or "0s"


def relative(moment: datetime) -> str:
    ahead = moment - datetime.now(UTC)
    return f"in {span(ahead)}" if ahead > timedelta(0) else f"{span(ahead)} ago"


def timestamp(moment: datetime | None) -> Text:
    if moment is None:
        return text(None)
    return Text.assemble(f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC", (f" ({relative(moment)})", "dim"))
