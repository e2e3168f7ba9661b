"""Checks the names and numbers that go into a job's row."""

import re
from uuid import UUID

from asyncjobs._errors import ConfigurationError

Key = str | int | UUID

_MAX_LENGTH = 256
UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def to_key(value: Key, name: str) -> str:
    """A lane, user or tenant: the app's own data, kept exactly."""
    if isinstance(value, str):
        text = str.__str__(value)  # an enum's value, not its name
    elif isinstance(value, int) and not isinstance(value, bool):
        text = int.__repr__(value)
    elif isinstance(value, UUID):
        text = str(value)
    else:
        raise ConfigurationError(f"{name} must be a str, int or UUID, not {type(value).__name__}")
    if not 0 < len(text) <= _MAX_LENGTH:
        raise ConfigurationError(f"{name} must have 1 to {_MAX_LENGTH} characters, not {len(text)}")
    if UNSTORABLE.search(text):
        raise ConfigurationError(f"{name} cannot hold a NUL or a lone surrogate")
    return text


def to_name(value: str, name: str) -> str:
    """A kind, queue or schedule: a name that people type."""
    if not isinstance(value, str):
        raise ConfigurationError(f"{name} must be a str, not {type(value).__name__}")
    text = to_key(str.strip(value), name)
    if _CONTROL.search(text):
        raise ConfigurationError(f"{name} cannot hold control characters")
    return text


def to_int(value: int, name: str, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ConfigurationError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def to_priority(value: int) -> int:
    return to_int(value, "priority", -10, 10)


def to_job_id(value: int | str) -> int:
    """An id too large or too small to exist becomes 0, which no job has."""
    if isinstance(value, str) and re.fullmatch(r"\s*#?[0-9]{1,100}\s*", value):
        value = int(value.replace("#", ""))
    if isinstance(value, bool) or not isinstance(value, int):
        hint = "; enqueue returns None when the same work already waits" if value is None else ""
        raise ConfigurationError(f"a job id is a whole number, not {value!r:.60}{hint}")
    return value if 0 < value < 2**63 else 0
