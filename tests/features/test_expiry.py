from datetime import UTC, datetime, timedelta

import pytest

from asyncjobs import ConfigurationError, Job, Retry
from tests.core.kit import Held, Note, finished, run, run_all, working, write_note
from tests.features.kit import expire
from tests.support.waiting import never


class Perishable(Job, expires=timedelta(hours=1)):
    pass


async def test_expiry_is_the_types_or_the_enqueues_as_a_duration_or_a_time(jobs):
    moment = datetime(2100, 1, 1, tzinfo=UTC)
    await jobs.enqueue_many([Perishable(), Perishable().using(expires=60), Perishable().using(expires=moment)])
    by_type, by_enqueue, by_time = await jobs.find()
    assert [round((job.expires_at - job.created_at).total_seconds()) for job in (by_type, by_enqueue)] == [3600, 60]
    assert by_time.expires_at == moment


@pytest.mark.parametrize("lane", [None, "a"])
async def test_an_expired_job_is_cancelled_instead_of_run(database, connect, notes, lane):
    jobs = await connect(poll_interval=3600)
    jobs.handler(write_note)
    stale = await jobs.enqueue(Note(text="stale"), expires=60, lane=lane)
    await expire(database)
    fresh = await jobs.enqueue(Note(text="fresh"), expires=60, lane=lane)
    async with working(jobs):
        record, _ = await finished(jobs, stale, fresh)
    assert (record.state, record.attempts, await notes()) == ("cancelled", 0, ["fresh"])
    assert "expired" in record.error


async def test_drain_gets_past_more_expired_jobs_than_one_sweep_takes(database, jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue_many([Note(text="stale")] * 2500, expires=60)
    await expire(database)
    await jobs.enqueue(Note(text="fresh"), expires=3600)
    await run_all(jobs)
    assert (await notes(), await jobs.count(state="cancelled")) == (["fresh"], 2500)


async def test_a_job_expires_while_it_is_delayed_paused_or_without_a_handler(database, jobs, notes):
    jobs.handler(write_note)
    await jobs.pause("mail")
    items = [Note(text="a").using(delay=3600), Note(text="b").using(queue="mail"), Perishable()]
    ids = await jobs.enqueue_many(items, expires=60)
    async with working(jobs):
        await expire(database)
        assert [record.state for record in await finished(jobs, *ids)] == ["cancelled"] * 3


async def test_a_retry_does_not_start_after_the_expiry(database, jobs):
    @jobs.handler
    async def fails_late(job: Perishable):
        await expire(database)
        raise Retry(0)

    record = await run(jobs, Perishable())
    assert (record.state, record.attempts, len(record.errors)) == ("cancelled", 1, 1)


async def test_a_job_that_started_in_time_finishes(database, jobs, gate, notes):
    job_id = await jobs.enqueue(Held(name="a"), expires=60)
    async with working(jobs):
        await gate.reached_by("a")
        await expire(database)
        await never(lambda: gate.cancelled)
        gate.open("a")
        await finished(jobs, job_id)
    assert await notes() == ["a"]


async def test_an_expired_job_that_someone_retries_runs(jobs, notes):
    jobs.handler(write_note)
    record = await run(jobs, Note(text="a"), expires=datetime(2001, 1, 1, tzinfo=UTC))
    assert (record.state, await jobs.retry(record.id)) == ("cancelled", True)
    await run_all(jobs)
    assert await notes() == ["a"]


@pytest.mark.parametrize("expires", [datetime(2100, 1, 1), "never", -1])
async def test_a_bad_expiry_is_refused(jobs, expires):
    with pytest.raises(ConfigurationError, match="expires"):
        await jobs.enqueue(Perishable(), expires=expires)
