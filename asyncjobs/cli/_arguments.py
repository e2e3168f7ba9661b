"""Values as people type them, and the options that several commands have."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from asyncjobs import ConfigurationError, State
from asyncjobs._api.filters import to_state
from asyncjobs._durations import to_seconds
from asyncjobs.cli._target import Command

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def duration(ctx: click.Context, option: click.Parameter, text: str | None) -> float | None:
    return None if text is None else to_seconds(text, option.opts[0])


def moment(ctx: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        # Also as `show` prints it.
        parsed = datetime.fromisoformat(re.sub(r" ?(UTC|Z)$", "Z", " ".join(text.upper().split())))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time such as 2030-01-31T09:00Z") from None
    if parsed.tzinfo is None:
        raise click.BadParameter(f"{text!r} has no timezone; end its time with Z, or an offset such as +01:00")
    return parsed


def job_id(text: str) -> int:
    if not re.fullmatch(r"\s*#?[0-9]{1,30}\s*", text):
        raise click.UsageError(f"a job id is a whole number, not {text!r}")
    return int(text.replace("#", ""))


def filter_options(command: Command) -> Command:
    """Adds the keywords of `jobs.find`."""
    options: list[Callable[[Any], Any]] = [
        click.option("--state", metavar="STATE", callback=_state, help=f"Only jobs that are {_STATES}."),
        click.option("--kind", metavar="NAME", help="Only jobs of this type."),
        click.option("--queue", metavar="NAME", help="Only jobs in this queue."),
        click.option("--lane", metavar="NAME", help="Only jobs in this lane."),
        click.option("--tenant", metavar="ID", help="Only this tenant's jobs."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def either(states: tuple[State, ...]) -> str:
    return " or ".join(filter(None, (", ".join(states[:-1]), states[-1])))


_STATES = either(tuple(State))


def _state(ctx: click.Context, option: click.Parameter, text: str | None) -> State | None:
    try:
        return None if text is None else to_state(text)
    except ConfigurationError:
        raise click.BadParameter(f"{text!r} is not {_STATES}") from None
