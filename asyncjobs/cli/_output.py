"""Plain lines and JSON."""

import json
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta

import click

from asyncjobs import Progress
from asyncjobs._log import printable


def say(line: str) -> None:
    click.echo(printable(line))


def note(line: str) -> None:
    """For the person, not for the next command in the pipe."""
    click.echo(printable(line), err=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def to_json(value: object) -> str:
    """On one line and in ASCII, so it holds nothing that a terminal would obey."""
    return json.dumps(value, default=_plain)


def say_json(value: object) -> None:
    click.echo(to_json(value))


def say_enqueued(id: int | None, as_json: bool) -> None:
    if as_json:
        say_json({"id": id})
    else:
        say("Not enqueued: the same work already waits." if id is None else f"Enqueued job {id}.")


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not is_dataclass(value):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    members = {field.name: getattr(value, field.name) for field in fields(value)}
    return {name: each._asdict() if isinstance(each, Progress) else each for name, each in members.items()}
