from datetime import timedelta

import pytest

from asyncjobs import ConfigurationError, Jobs
from tests.core.kit import Note, run


def test_the_defaults():
    settings = Jobs().settings
    assert (settings.poll_interval, settings.lease, settings.retention) == (1, 60, timedelta(days=7).total_seconds())
    assert (settings.max_attempts, settings.base_retry_delay, settings.max_retry_delay) == (25, 10, 3600)
    assert (settings.save_outside_transaction, settings.notify, settings.pool_size) == ("warn", True, 10)
    assert str(settings.timezone) == "UTC"


@pytest.mark.parametrize(("in_code", "attempts"), [({}, 2), ({"max_attempts": 3}, 3)])
async def test_settings_come_from_the_environment_and_code_wins(connect, monkeypatch, in_code, attempts):
    monkeypatch.setenv("ASYNCJOBS_MAX_ATTEMPTS", "2")
    jobs = await connect(**in_code)

    @jobs.handler
    async def fail(job: Note):
        raise ValueError("no")

    assert (await run(jobs, Note(text="a"))).attempts == attempts


@pytest.mark.parametrize("name", ["poll_interval", "lease", "retention", "base_retry_delay", "max_retry_delay"])
def test_a_duration_is_a_timedelta_or_seconds(name):
    assert Jobs(**{name: timedelta(minutes=2)}).settings == Jobs(**{name: 120}).settings != Jobs().settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("poll_interval", 0),
        ("poll_interval", "often"),
        ("lease", -1),
        ("lease", float("nan")),
        ("retention", -1),
        ("max_attempts", 0),
        ("base_retry_delay", -1),
        ("max_retry_delay", timedelta(seconds=-1)),
        ("save_outside_transaction", "shout"),
        ("notify", "perhaps"),
        ("pool_size", 0),
        ("timezone", "Mars/Olympus"),
        ("schema", "a; DROP TABLE b"),
        ("pol_interval", 1),
    ],
)
def test_a_bad_setting_fails_at_once_by_name(name, value):
    with pytest.raises(ConfigurationError, match=name):
        Jobs(**{name: value})


def test_a_bad_variable_fails_at_once_by_name(monkeypatch):
    monkeypatch.setenv("ASYNCJOBS_POOL_SIZE", "many")
    with pytest.raises(ConfigurationError, match=r"(?i)pool_size"):
        Jobs()
