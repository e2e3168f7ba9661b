import math
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from asyncjobs._durations import to_seconds
from asyncjobs._errors import ConfigurationError

SPELLINGS = {
    0: [0, "0", "0s", timedelta()],
    0.25: [0.25, ".25", "250ms", "250 MS", "25e-2", "PT0.25S", "00:00:00.25"],
    5: [5, "5", " 5\n", "'5s'", "+5", "5 Seconds", timedelta(seconds=5)],
    60: ["1m", "1 MIN", "PT1M", "pt1m"],
    5400: ["1h30m", "1H30M", "1h 30m", "1.5 h", "1 hour and 30 minutes", "1 hour, 30 mins", "1:30:00", "01:30:00"],
    172800: ["2 Days", "2d", "P2D", "48:00:00", "2 days, 0:00:00"],
    604800: ["1w", "P1W"],
}


@pytest.mark.parametrize(("typed", "seconds"), [(one, seconds) for seconds, many in SPELLINGS.items() for one in many])
def test_every_spelling_gives_the_same_seconds(typed, seconds):
    result = to_seconds(typed, "lease")
    assert (result, type(result)) == (seconds, float)


@pytest.mark.parametrize(
    ("reason", "values"),
    [
        ("must be a timedelta", [True, None, b"5", [5]]),
        ("cannot be negative", [-1, -math.inf, "-5s", "-PT1S", timedelta(microseconds=-1)]),
        ("1,000 years", [math.nan, math.inf, 10**400, "1e999", "9" * 400 + "s", timedelta.max]),
        ("ambiguous", ["1M", "1 M", "1,5", "1,500s", "1:30", "P1M", "P1Y", "2 months", "1y"]),
        ("not a duration", ["", "soon", "nan", "inf", "s", "5 parsecs", "1h30", "1m 30m", "--5", "P", "0:99:00"]),
    ],
)
def test_bad_durations_are_refused_by_name(reason, values):
    for value in values:
        with pytest.raises(ConfigurationError, match=f"^lease .*{reason}"):
            to_seconds(value, "lease")


@pytest.mark.parametrize("zero", [0, -0.0, "0ms", timedelta()])
def test_zero_is_refused_where_a_positive_duration_is_needed(zero):
    with pytest.raises(ConfigurationError, match="lease must be more than zero"):
        to_seconds(zero, "lease", positive=True)


@given(st.timedeltas(timedelta(), timedelta(days=300_000)))
def test_a_printed_timedelta_reads_back(length):
    iso = TypeAdapter(timedelta).dump_python(length, mode="json")
    for text in [str(length), repr(length.total_seconds()), *([] if "Y" in iso else [iso])]:
        assert to_seconds(text, "lease") == length.total_seconds()


@given(st.text() | st.text("0123456789.,:-+ ehmsdwPTM", max_size=12))
def test_any_text_gives_a_usable_duration_or_a_named_error(text):
    try:
        seconds = to_seconds(text, "lease")
    except ConfigurationError as error:
        assert str(error).startswith("lease ")
    else:
        assert 0 <= seconds < math.inf
