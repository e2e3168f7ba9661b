import calendar
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncjobs._cadence import cron, daily, every, monthly, to_zone, weekly
from asyncjobs._errors import ConfigurationError

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)  # a Friday
# Clocks here change at 02:00, at midnight, by half an hour, by two hours, and off the hour.
ODD_ZONES = [
    ZoneInfo("Europe/Berlin"),
    ZoneInfo("America/Santiago"),
    ZoneInfo("America/Havana"),
    ZoneInfo("Australia/Lord_Howe"),
    ZoneInfo("Antarctica/Troll"),
    ZoneInfo("Pacific/Chatham"),
]

moments = st.datetimes(datetime(2012, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC))
zones = st.timezones()
clock_times = st.times().map(lambda clock: clock.replace(microsecond=0, fold=0))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ticks(cadence, moment, number, zone="UTC"):
    return [moment := cadence.next_after(moment, zone) for _ in range(number)]


@cache
def clock_changes(zone, year):
    """The last whole hour before each change of the zone's offset in that year."""
    hours = [datetime(year, 1, 1, tzinfo=UTC) + HOUR * number for number in range(365 * 24)]
    return [a for a, b in pairwise(hours) if a.astimezone(zone).utcoffset() != b.astimezone(zone).utcoffset()]


@pytest.mark.parametrize(
    ("text", "cadences"),
    [
        ("every hour", [every(hours=1), every(3600), every("60m"), every(HOUR)]),
        ("every 1 hour 30 minutes", [every(hours=1.5), every(hours=1, minutes=30)]),
        ("every 2 weeks", [every(weeks=1, days=7)]),
        ("every 250 milliseconds", [every(milliseconds=250), every(seconds=0.25)]),
        ("daily at 03:00", [daily(at) for at in ("03:00", " 3:00", "03:00:00", "3am", "3 A.M.", time(3))]),
        ("daily at 00:00", [daily("12am"), daily("Midnight")]),
        ("daily at 12:00", [daily("12pm"), daily("noon")]),
        ("daily at 21:30:05", [daily("9:30:05 PM")]),
        ("weekly on Tuesday at 09:00", [weekly(day, "9am") for day in ("tuesday", " TUE ", "Tues.", "tu", "Tuesdays")]),
        ("monthly on day 31 at 06:00", [monthly(31, "6:00")]),
        ("cron 0 9 * * mon", [cron("0 9 * * mon"), cron(" 0  9 * *\tMON\n")]),
    ],
)
def test_spellings_of_one_cadence_are_equal_and_read_alike(text, cadences):
    assert set(map(str, cadences)) == {text}
    assert len(set(cadences)) == 1


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (lambda: every(), "needs an interval"),
        (lambda: every(1e-9), "at least a millisecond"),
        (lambda: every(hours=1, minutes=-5), "minutes.* cannot be negative"),
        (lambda: every(days=float("nan")), "days.* finite"),
        (lambda: every(days=10**400), "days.* finite"),
        (lambda: every(hours="1"), "takes a number"),
        (lambda: every(60, hours=1), "not both"),
        (lambda: weekly("t", "9am"), "not a weekday"),
        (lambda: weekly(0, "9am"), "weekday's name"),
        (lambda: monthly(0, "9am"), "1 to 31"),
        (lambda: monthly(32, "9am"), "1 to 31"),
        (lambda: daily(time(3, tzinfo=UTC)), "timezone="),
        (lambda: cron("0 0 30 2 *"), "never fire"),
        (lambda: cron("0 0 31 4,6 *"), "never fire"),
        (lambda: cron("0 0 */31 * mon#5"), "never fire"),
        (lambda: cron("*/30 2 * 3 0L").next_after(NEW_YEAR, "Europe/Berlin"), "never fires in Europe/Berlin"),
        (lambda: cron("60 * * * *"), "bad minute"),
        (lambda: cron("* * * * * *"), "five fields"),
        (lambda: cron(None), "takes text"),
        (lambda: daily("3am").next_after(datetime(2027, 1, 1)), "with a timezone"),
        (lambda: every(days=1).next_after(datetime.max.replace(tzinfo=UTC)), "no tick after"),
    ],
)
def test_a_bad_cadence_is_refused_with_the_reason(declare, reason):
    with pytest.raises(ConfigurationError, match=reason):
        declare()


@pytest.mark.parametrize("at", ["9", "24:00", "3:60", "13pm", "0am", "3:5", "", 3, None])
def test_an_unclear_time_is_refused(at):
    with pytest.raises(ConfigurationError, match="not a time of day"):
        daily(at)


def test_only_an_interval_can_start_immediately():
    assert every(60, immediately=True).immediately
    assert not any(cadence.immediately for cadence in (every(60), daily("3am"), cron("@daily")))


@pytest.mark.parametrize("cadence", [cron("0 0 * * 0"), cron("0 0 * * 7"), cron("@weekly"), weekly("sun", "0:00")])
def test_sunday_has_several_names(cadence):
    assert ticks(cadence, NEW_YEAR, 2) == [utc("2027-01-03"), utc("2027-01-10")]


def test_a_range_of_weekdays_may_end_on_sunday():
    assert [tick.day for tick in ticks(cron("0 0 * * SAT-SUN"), NEW_YEAR, 3)] == [2, 3, 9]


def test_the_29th_of_february_waits_for_leap_years():
    assert ticks(cron("0 0 29 2 *"), utc("2095-01-01"), 2) == [utc("2096-02-29"), utc("2104-02-29")]


@pytest.mark.parametrize("cadence", [daily("02:30"), cron("30 2 * * *")])
def test_a_daily_job_fires_once_on_both_change_days(cadence):
    berlin = "Europe/Berlin"
    assert ticks(cadence, utc("2027-03-27 12:00"), 2, berlin) == [utc("2027-03-28 01:00"), utc("2027-03-29 00:30")]
    assert ticks(cadence, utc("2027-10-30 12:00"), 2, berlin) == [utc("2027-10-31 00:30"), utc("2027-11-01 01:30")]
    assert cadence.next_after(utc("2027-10-31 01:10"), berlin) == utc("2027-11-01 01:30")


def test_an_interval_counts_elapsed_time_across_a_clock_change():
    noon = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))
    assert every(days=1).next_after(noon, "Europe/Berlin") == utc("2027-03-28 11:00")


@pytest.mark.parametrize(("late", "drift"), [(MINUTE, timedelta()), (HOUR, timedelta()), (61 * MINUTE, 61 * MINUTE)])
def test_an_interval_keeps_its_beat_until_it_is_more_than_one_behind(late, drift):
    assert every(HOUR).tick_for(NEW_YEAR, NEW_YEAR + late) == NEW_YEAR + drift


def test_missed_calendar_ticks_collapse_into_one():
    cadence = daily("00:00")
    assert cadence.next_after(cadence.tick_for(NEW_YEAR, utc("2027-01-09 12:00"))) == utc("2027-01-10")


@given(moments, zones, clock_times, st.integers(1, 31))
def test_the_next_tick_is_later_in_utc_and_the_same_from_any_moment_before_it(moment, zone, at, day):
    for cadence in daily(at), weekly("mon", at), monthly(day, at), cron(f"*/{day} {at.hour} * * *"):
        tick = cadence.next_after(moment.astimezone(zone), zone)
        assert tick > moment
        assert tick.tzinfo is UTC
        assert cadence.next_after(tick - timedelta(microseconds=1), zone) == tick
        assert cadence.next_after(moment + (tick - moment) // 2, zone) == tick


@given(st.integers(2000, 2200), st.integers(1, 31))
def test_a_monthly_job_fires_once_a_month_on_its_day_or_the_last(year, day):
    found = ticks(monthly(day, "06:00"), datetime(year, 1, 1, tzinfo=UTC), 12)
    expected = [date(year, month, min(day, calendar.monthrange(year, month)[1])) for month in range(1, 13)]
    assert [tick.date() for tick in found] == expected


@pytest.mark.parametrize("zone", ODD_ZONES, ids=str)
@given(year=st.integers(2026, 2029), hour=st.sampled_from([23, 0, 1, 2, 3]), minute=st.integers(0, 59))
def test_a_daily_job_fires_when_the_clock_first_reaches_its_time(zone, year, hour, minute):
    for change in clock_changes(zone, year):
        found = ticks(daily(time(hour, minute)), change - 2 * DAY, 4, zone)
        first = found[0].astimezone(zone).replace(tzinfo=None)
        assert first.time() == time(hour, minute)
        for days, tick in enumerate(found):
            before, at = ((tick - back).astimezone(zone).replace(tzinfo=None) for back in (MINUTE, timedelta()))
            assert before < first + days * DAY <= at
            assert not tick.astimezone(zone).fold


@pytest.mark.parametrize("zone", ODD_ZONES, ids=str)
@pytest.mark.parametrize(
    ("expression", "matches"),
    [
        ("*/20 * * * *", lambda local: local.minute % 20 == 0),
        ("10 * * * *", lambda local: local.minute == 10),
        ("*/15 0,3 * * *", lambda local: local.minute % 15 == 0 and local.hour in (0, 3)),
        ("*/15 2,23 * * *", lambda local: local.minute % 15 == 0 and local.hour in (2, 23)),
        ("0 */2 * * sun", lambda local: local.minute == 0 and local.hour % 2 == 0 and local.weekday() == 6),
    ],
)
def test_a_wildcard_fires_whenever_the_clock_shows_a_match(zone, expression, matches):
    for change in clock_changes(zone, 2027):
        start = change - DAY
        moments = (start + 5 * MINUTE * number for number in range(1, 2 * 24 * 12))
        expected = [moment for moment in moments if matches(moment.astimezone(zone))]
        assert ticks(cron(expression), start, len(expected), zone) == expected


@pytest.mark.parametrize(
    ("typed", "name"),
    [(" europe/BERLIN ", "Europe/Berlin"), ("America/New York", "America/New_York"), ("utc", "UTC"), (UTC, "UTC")],
)
def test_a_timezone_is_found_however_it_is_typed(typed, name):
    assert to_zone(typed) == to_zone(ZoneInfo(name)) == ZoneInfo(name)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("budapest", "did you mean 'Europe/Budapest'"),
        ("GMT+2", "write a name"),
        ("", "write a name"),
        ("../UTC\0", "not known"),
        (timezone(HOUR), "must be a name"),
        (None, "must be a name"),
    ],
)
def test_an_unknown_timezone_is_refused_with_advice(typed, advice):
    with pytest.raises(ConfigurationError, match=advice):
        to_zone(typed)
