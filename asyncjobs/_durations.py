"""Durations, as code passes them and as people type them."""

import re
from datetime import timedelta
from functools import cache
from typing import TypeAlias

from pydantic import TypeAdapter, ValidationError

from asyncjobs._errors import ConfigurationError

Duration: TypeAlias = timedelta | float | str

# Keeps now + duration inside what datetime and both databases can hold.
_MAX_SECONDS = 1000 * 365.25 * 86400

_UNIT_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms msec msecs millis millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w wk wks week weeks",
    }.items()
    for spelling in spellings.split()
}

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_PLAIN_SECONDS = re.compile(rf"{_NUMBER}(?:e[+-]?\d+)?")
_TERM = re.compile(rf"({_NUMBER}) ?([a-z]+)(?:,? and |, ?| )?")
_TERMS = re.compile(rf"(?:{_TERM.pattern})+")
_CLOCK = re.compile(r"(?:\d+ days?,? )?\d+:\d\d:\d\d(?:\.\d+)?")
_AMBIGUITIES = {
    re.compile(rf"{_NUMBER} ?M"): "M could mean minutes or months; write 'min', or count in days",
    re.compile(r".*\d,\d.*"): "a comma could mark decimals or thousands; write 1.5 or 1500",
    re.compile(r"\d+:\d+"): "it could be hours:minutes or minutes:seconds; write '1h30m' or '1m30s'",
    re.compile(r"(?i)p[^t]*[ym].*|.*\d ?(?:mo|mos|months?|y|yrs?|years?)\b.*"): (
        "months and years vary in length; count in days"
    ),
}


def to_seconds(value: Duration, name: str, *, positive: bool = False) -> float:
    """Return `value` in seconds, or raise a ConfigurationError that calls it `name`."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str):
        seconds = _read(value, name)
    else:
        raise ConfigurationError(
            f"{name} must be a timedelta, seconds or text such as '90s', not {type(value).__name__}"
        )
    if seconds < 0:
        raise ConfigurationError(f"{name} cannot be negative")
    if not seconds <= _MAX_SECONDS:  # also true of NaN
        raise ConfigurationError(f"{name} must be a finite duration of at most 1,000 years")
    if positive and not seconds:
        raise ConfigurationError(f"{name} must be more than zero")
    return float(seconds)


def _read(typed: str, name: str) -> float:
    text = " ".join(typed.strip().strip("'\"").split())
    sign = -1 if text.startswith("-") else 1
    text = text[1:] if text.startswith(("+", "-")) else text
    for pattern, reason in _AMBIGUITIES.items():
        if pattern.fullmatch(text):
            raise ConfigurationError(f"{name} {typed!r} is ambiguous: {reason}")
    seconds = _parse(text.lower())
    if seconds is None:
        raise ConfigurationError(
            f"{name} {typed!r} is not a duration; write seconds, or text such as '250ms', '90s', '1h30m' or '2 days'"
        )
    return sign * seconds


def _parse(text: str) -> float | None:
    if _PLAIN_SECONDS.fullmatch(text):
        return float(text)
    if _TERMS.fullmatch(text):
        terms = _TERM.findall(text)
        units = [_UNIT_SECONDS.get(unit, 0) for _, unit in terms]
        # A unit given twice is a slip, such as "1m 30m" for a month and a half hour.
        if all(units) and len(set(units)) == len(units):
            return sum(float(amount) * unit for (amount, _), unit in zip(terms, units, strict=True))
    elif text.startswith("p") or _CLOCK.fullmatch(text):
        try:
            return _timedeltas().validate_python(text.upper()).total_seconds()
        except (ValidationError, OverflowError):
            return None
    return None


@cache
def _timedeltas() -> TypeAdapter[timedelta]:
    return TypeAdapter(timedelta)
