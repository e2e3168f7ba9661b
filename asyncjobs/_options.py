"""The options of an enqueue, checked and in one form."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict

from asyncjobs._durations import Duration, to_seconds
from asyncjobs._errors import ConfigurationError
from asyncjobs._names import Key, to_key, to_name, to_priority


class Placement(TypedDict, total=False):
    """The options after which there is always a job with an id."""

    delay: Duration | None
    at: datetime | None
    lane: Key | None
    queue: str | None
    priority: int | None
    expires: Duration | datetime | None


class EnqueueOptions(Placement, total=False):
    unless_waiting: bool
    key: Key | None
    replace: bool


#: A moment in epoch seconds, or else seconds from now by the database's clock.
When = tuple[float | None, float | None]


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Options that are None are left out, so that one set can be laid over another."""
    checked: dict[str, Any] = {}
    for name, value in given.items():
        if name not in EnqueueOptions.__annotations__:
            known = ", ".join(EnqueueOptions.__annotations__)
            raise ConfigurationError(f"{name} is not an option of enqueue; the options are {known}")
        if value is None:
            continue
        if name in ("at", "delay"):
            if "due" in checked:
                raise ConfigurationError("give delay or at, not both")
            checked["due"] = (_to_epoch(value, name), None) if name == "at" else (None, to_seconds(value, name))
        elif name == "expires":
            checked[name] = to_expiry(value)
        elif name == "lane":
            checked[name] = to_key(value, name)
        elif name == "key":
            checked[name] = value if type(value) is str and value else to_key(value, name)  # hashed, so of any length
        elif name == "queue":
            checked[name] = to_name(value, name)
        elif name == "priority":
            checked[name] = to_priority(value)
        else:
            checked[name] = to_flag(value, name)
    return checked


def to_expiry(value: Duration | datetime) -> When:
    if isinstance(value, datetime):
        return _to_epoch(value, "expires"), None
    return None, to_seconds(value, "expires")


def to_flag(value: bool, name: str) -> bool:
    if not isinstance(value, bool):
        raise ConfigurationError(f"{name} must be True or False, not {type(value).__name__}")
    return value


def _to_epoch(moment: datetime, name: str) -> float:
    if not isinstance(moment, datetime):
        raise ConfigurationError(f"{name} must be a datetime, not {type(moment).__name__}")
    if moment.utcoffset() is None:
        raise ConfigurationError(f"{name} is a naive datetime; give it a timezone, as in datetime.now(UTC)")
    return moment.timestamp()
