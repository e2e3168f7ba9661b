from datetime import UTC, datetime, timedelta

import pytest

from asyncjobs import ConfigurationError, Context, Retry, Snooze
from tests.core.kit import INSERT_NOTE, Note, Once, attempt, run, run_all
from tests.features.kit import Doomed

DAY = timedelta(days=1)


@pytest.mark.parametrize(("verdict", "attempts"), [(Snooze, 0), (Retry, 1)])
async def test_the_changes_are_discarded_and_the_delay_is_the_handlers_own(jobs, notes, verdict, attempts):
    @jobs.handler
    async def not_yet(job: Note, ctx: Context):
        await ctx.db.execute(INSERT_NOTE, "executed")
        ctx.db.add(INSERT_NOTE, "buffered")
        ctx.enqueue_on_commit(Doomed())
        raise verdict(DAY)

    await jobs.enqueue(Note(text="a"))
    await run_all(jobs)
    (record,) = await jobs.find()
    assert (record.state, record.attempts, len(record.errors), await notes()) == ("waiting", attempts, attempts, [])
    assert DAY - timedelta(minutes=1) < record.run_at - datetime.now(UTC) <= DAY


async def test_a_job_can_snooze_more_often_than_it_has_attempts(connect):
    jobs, seen = await connect(poll_interval=3600), []

    async def body(ctx):
        seen.append(ctx.attempt)
        if len(seen) < 4:
            raise Snooze(0.02)

    record = await attempt(jobs, body)
    assert (record.state, record.attempts, record.errors, seen) == ("completed", 1, (), [1, 1, 1, 1])


async def test_retry_on_the_last_attempt_is_death(jobs):
    @jobs.handler
    async def limited(job: Once):
        raise Retry(DAY, "rate limited")

    record = await run(jobs, Once())
    assert (record.state, record.error) == ("dead", "Retry: rate limited")


@pytest.mark.parametrize("verdict", [Snooze, Retry])
async def test_the_lane_goes_on_meanwhile(jobs, notes, verdict):
    @jobs.handler
    async def some_not_yet(job: Note, ctx: Context):
        if job.text == "head":
            raise verdict(DAY)
        ctx.db.add(INSERT_NOTE, job.text)

    await jobs.enqueue_many([Note(text="head"), Note(text="behind")], lane="a")
    await run_all(jobs)
    assert await notes() == ["behind"]


@pytest.mark.parametrize("verdict", [Snooze, Retry])
def test_a_bad_delay_is_refused(verdict):
    with pytest.raises(ConfigurationError, match=verdict.__name__):
        verdict("soon")
