"""When recurring jobs fire."""

import calendar
import re
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from asyncjobs._durations import Duration, to_seconds
from asyncjobs._errors import ConfigurationError

_UNITS = {
    "week": timedelta(weeks=1),
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "minute": timedelta(minutes=1),
    "second": timedelta(seconds=1),
    "millisecond": timedelta(milliseconds=1),
}
# In cron's order. The calendar module's names would follow the locale.
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_CRON_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SEARCH_YEARS = 50
_TIME = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d))?)? ?(?:([ap])\.?m\.?)?")


class Cadence(ABC):
    """When a schedule fires. Made by `every`, `daily`, `weekly`, `monthly` or `cron`."""

    immediately: bool = False
    """Whether a new schedule also fires once at the start."""

    def next_after(self, moment: datetime, timezone: str | tzinfo = "UTC") -> datetime:
        """Return the first tick strictly after `moment`, in UTC. Calendar times are read in `timezone`."""
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise ConfigurationError("moment must be a datetime with a timezone, such as datetime.now(UTC)")
        zone = to_zone(timezone)
        try:
            return self._next_after(moment.astimezone(UTC), zone)
        except OverflowError:
            raise ConfigurationError(f"{self} has no tick after {moment} that a datetime can hold") from None

    def tick_for(self, due: datetime, now: datetime) -> datetime:
        """Return the moment to record as the last tick, when the tick due at `due` fires at `now`."""
        return now

    @abstractmethod
    def _next_after(self, moment: datetime, zone: ZoneInfo) -> datetime: ...


@dataclass(frozen=True)
class _Interval(Cadence):
    length: timedelta
    immediately: bool = False

    def tick_for(self, due: datetime, now: datetime) -> datetime:
        return now if now.astimezone(UTC) - due.astimezone(UTC) > self.length else due

    def _next_after(self, moment: datetime, zone: ZoneInfo) -> datetime:
        return moment + self.length

    def __str__(self) -> str:
        terms, rest = [], self.length
        for unit, length in _UNITS.items():
            count = rest / length if unit == "millisecond" else rest // length
            rest %= length
            if count:
                terms.append(f"{count:g} {unit}{'' if count == 1 else 's'}")
        return f"every {terms[0].removeprefix('1 ') if len(terms) == 1 else ' '.join(terms)}"


@dataclass(frozen=True)
class _Calendar(Cadence):
    """Fires `second` seconds after each minute that any of the cron expressions matches."""

    description: str
    expressions: tuple[str, ...] = field(repr=False)
    second: int = field(default=0, repr=False)

    def _next_after(self, moment: datetime, zone: ZoneInfo) -> datetime:
        offset = timedelta(seconds=self.second)
        return min(_next_match(expression, moment - offset, zone) for expression in self.expressions) + offset

    def __str__(self) -> str:
        return self.description


def _next_match(expression: str, moment: datetime, zone: ZoneInfo) -> datetime:
    """Find the first tick after `moment`.

    cronsim gets only wall times. Given a zone, it drops or adds ticks where clocks change at midnight or off the
    hour, and can loop for ever (in Pacific/Chatham).
    """
    follows_clock = any(part.startswith("*") for part in expression.split()[:2])
    # If the clock is about to go back, wall times that have passed will come again.
    local = moment.astimezone(zone)
    start = local.replace(tzinfo=None) - max(local.replace(fold=1).astimezone(UTC) - moment, timedelta())
    ticks: list[datetime] = []
    for wall in CronSim(expression, start):
        if wall.year > start.year + _SEARCH_YEARS:
            break
        instants = _instants(wall, zone)
        if not follows_clock:
            # As in Debian's cron, a fixed time fires once: the first time the clock reaches it or jumps past it.
            while not instants:
                instants = _instants(wall := wall + _UNITS["minute"], zone)
            del instants[1:]
        ticks += [instant for instant in instants if instant > moment]
        if instants and instants[0] > moment:
            return min(ticks)
    raise ConfigurationError(f"cron {expression!r} never fires in {zone}")


def _instants(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """Return the first and last time that the clock shows `wall`, or nothing if it skips it."""
    first, last = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return [first, last] if first <= last else []


def every(
    interval: Duration | None = None,
    /,
    *,
    weeks: float = 0,
    days: float = 0,
    hours: float = 0,
    minutes: float = 0,
    seconds: float = 0,
    milliseconds: float = 0,
    immediately: bool = False,
) -> Cadence:
    """Fire at a fixed interval: `every(hours=1)` or `every("90s")`.

    The first tick comes after one interval. With `immediately`, a new schedule also fires at once.
    """
    amounts = dict(zip(_UNITS, (weeks, days, hours, minutes, seconds, milliseconds), strict=True))
    total = 0.0
    for unit, amount in amounts.items():
        if isinstance(amount, bool) or not isinstance(amount, (int, float)):
            raise ConfigurationError(f"every({unit}s=...) takes a number, not {type(amount).__name__}")
        if not 0 <= amount <= sys.float_info.max:
            raise ConfigurationError(f"every({unit}s=...) must be finite and cannot be negative")
        total += amount * _UNITS[unit].total_seconds()
    if interval is not None and total:
        raise ConfigurationError("every() takes one duration or keywords such as hours=1, not both")
    length = timedelta(seconds=to_seconds(total if interval is None else interval, "The interval of every()"))
    if length < _UNITS["millisecond"]:
        raise ConfigurationError("every() needs an interval of at least a millisecond, such as every(minutes=5)")
    return _Interval(length, immediately)


def daily(at: str | time) -> Cadence:
    """Fire each day at a time such as "03:00" or "9am"."""
    return _on_days("daily", at, "* * *")


def weekly(weekday: str, at: str | time) -> Cadence:
    """Fire each week on a day such as "monday" or "Mon"."""
    if not isinstance(weekday, str):
        raise ConfigurationError("weekly() takes the weekday's name, such as 'monday': numberings of the week differ")
    typed = weekday.strip().lower().removesuffix(".")
    matches = [name for name in _WEEKDAYS if len(typed) > 1 and f"{name}s".startswith(typed)]
    if not matches:
        raise ConfigurationError(f"{weekday!r} is not a weekday; write one of {', '.join(_WEEKDAYS)}")
    return _on_days(f"weekly on {matches[0].title()}", at, f"* * {_WEEKDAYS.index(matches[0])}")


def monthly(day: int, at: str | time) -> Cadence:
    """Fire each month on a day from 1 to 31, or on the last day of a month that is shorter."""
    if isinstance(day, bool) or not isinstance(day, int) or not 1 <= day <= 31:
        raise ConfigurationError(f"monthly() takes a day from 1 to 31 (31 is each month's last day), not {day!r}")
    short_months = [f"L {month} *" for month in range(1, 13) if calendar.monthrange(2001, month)[1] < day]
    return _on_days(f"monthly on day {day}", at, f"{day} * *", *short_months)


def cron(expression: str) -> Cadence:
    """Fire as a crontab line would: minute, hour, day of month, month and weekday (0 and 7 are Sunday)."""
    if not isinstance(expression, str):
        raise ConfigurationError(f"cron() takes text such as '*/5 * * * *', not {type(expression).__name__}")
    typed = " ".join(expression.strip().strip("'\"").lower().split())
    # cronsim reads "sun" as 0, which cannot end a range such as "fri-sun".
    line = re.sub(r"(?<!sun)-sun", "-7", _CRON_SHORTHANDS.get(typed, typed))
    if len(line.split()) != 5:
        raise ConfigurationError(
            f"cron {expression!r} must have five fields: minute, hour, day of month, month and weekday. "
            "For seconds, use every(seconds=...)"
        )
    try:
        next(CronSim(line, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration, ValueError) as error:
        raise ConfigurationError(
            f"cron {expression!r} can never fire: {str(error).lower() or 'no date matches it'}"
        ) from None
    return _Calendar(f"cron {typed}", (line,))


def _on_days(description: str, at: str | time, *day_fields: str) -> Cadence:
    clock = _to_time(at)
    return _Calendar(
        f"{description} at {clock.isoformat('seconds' if clock.second else 'minutes')}",
        tuple(f"{clock.minute} {clock.hour} {fields}" for fields in day_fields),
        clock.second,
    )


def _to_time(at: str | time) -> time:
    if isinstance(at, time):
        if at.tzinfo is not None:
            raise ConfigurationError("A cadence's time takes no tzinfo: give the schedule a timezone= instead")
        return at
    typed = " ".join(at.lower().split()) if isinstance(at, str) else ""
    match = _TIME.fullmatch({"noon": "12:00", "midnight": "0:00"}.get(typed, typed))
    if match and (match[2] or match[4]):  # a bare "9" could be morning or evening
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if hour in (range(1, 13) if match[4] else range(24)) and minute < 60 and second < 60:
            return time(hour % 12 + 12 * (match[4] == "p") if match[4] else hour, minute, second)
    raise ConfigurationError(f"{at!r} is not a time of day; write one from '00:00' to '23:59', or such as '9am'")


def to_zone(value: str | tzinfo) -> ZoneInfo:
    """Return the timezone with this IANA name, in any letter case."""
    if isinstance(value, ZoneInfo):
        return value
    if value in ("UTC", UTC):
        return ZoneInfo("UTC")
    if not isinstance(value, str):
        raise ConfigurationError(f"timezone must be a name such as 'Europe/Berlin' or a ZoneInfo, not {value!r}")
    names = _zone_names()
    typed = "_".join(value.strip().strip("'\"").lower().split())
    if typed in names:
        return ZoneInfo(names[typed])
    close = [name for name in names if name.endswith(f"/{typed}")]
    # "Etc/GMT+2" looks like "GMT+2" but lies two hours west, so an offset gets no suggestion.
    close = [] if re.search(r"\d", typed) else close or get_close_matches(typed, names, n=1, cutoff=0.7)
    hint = f"did you mean {names[close[0]]!r}?" if close else "write a name such as 'Europe/Berlin'"
    raise ConfigurationError(f"timezone {value!r} is not known; {hint}")


@cache
def _zone_names() -> dict[str, str]:
    # "localtime" is whatever each host is set to, so workers would disagree.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
