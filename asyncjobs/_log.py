"""The library's log, and errors as text that is fit to store and to show."""

import logging
import re
import traceback

from asyncjobs._names import UNSTORABLE

log = logging.getLogger("asyncjobs")

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_ERROR, _MAX_TRACEBACK = 2000, 6000
# Their messages quote the values that they were given.
_QUOTING_PACKAGES = ("asyncpg", "psycopg", "sqlalchemy", "pydantic", "pydantic_core")


def printable(text: object) -> str:
    """The text on one line, with nothing that a terminal would obey."""
    return _UNPRINTABLE.sub(_escape, str(text))


def storable(text: str, limit: int = _MAX_ERROR) -> str:
    """The text in a bounded size, with nothing that a database would refuse."""
    text = UNSTORABLE.sub(_escape, text[: limit + 1])
    return text if len(text) <= limit else text[:limit] + "…"


def message_of(error: BaseException) -> str:
    try:
        return storable(str(error))
    except Exception:
        return "(its message cannot be shown)"


def summary(error: BaseException) -> str:
    """For a job's record."""
    message = message_of(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def full_traceback(error: BaseException) -> str:
    """For a job's record."""
    return storable("".join(line[:_MAX_ERROR] for line in traceback.format_exception(error))[-_MAX_TRACEBACK:], 2**14)


def discreet(error: BaseException) -> str:
    """For the log, where payloads must not appear."""
    if type(error).__module__.partition(".")[0] not in _QUOTING_PACKAGES:
        return printable(summary(error))
    state = getattr(error, "sqlstate", None)
    # These classes are about the server and the statement, never about the data.
    if isinstance(state, str) and state.startswith(("08", "25", "3F", "40", "42", "53", "55", "57")):
        return printable(summary(error).partition("\n")[0])
    return type(error).__name__ + (f" (SQLSTATE {state})" if state else "") + ", whose message may quote data"


def frames(error: BaseException) -> str:
    """For the log, as text: a log record that held the exception would keep the job's objects alive."""
    return "".join(traceback.format_tb(error.__traceback__, -12)).rstrip()


def _escape(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]
