"""Wrong clocks, and numbers that have grown large."""

from datetime import timedelta

import pytest

from tests.faults.app import Step
from tests.support.marks import only_postgres
from tests.support.queues import reaches
from tests.support.waiting import PATIENCE, eventually


@only_postgres
@pytest.mark.parametrize("skew", [-600, 600])
async def test_delays_leases_and_ticks_follow_the_databases_clock(database, jobs, app, worker_process, skew):
    punctual = await app()
    held_here = await jobs.enqueue(Step(name="held here", gated=True), queue="here")
    async with punctual.working(queues=["here"]):
        await eventually(lambda: punctual.started)
        held_there, failing, soon, later = await jobs.enqueue_many(
            [
                Step(name="held there", gated=True),
                Step(name="failing", fails_on="skewed"),
                Step(name="soon").using(delay=1),
                Step(name="later").using(delay=300),
            ]
        )
        launcher = ("-m", "tests.faults.skewed", skew)
        skewed = worker_process("skewed", launcher=launcher, tick=0.2, base_retry_delay=200, max_retry_delay=200)
        record = await jobs.wait(soon, timeout=PATIENCE)
        await eventually(lambda: skewed.log.count("started tick.") >= 3)

        now = await database.fetchval("SELECT now()")
        assert record.run_at <= record.started_at <= record.finished_at <= now
        assert (await jobs.get(later)).attempts == 0
        assert 100 < ((await reaches(jobs, failing, state="waiting")).run_at - now).total_seconds() <= 220
        for job_id in (held_here, held_there):
            await reaches(jobs, job_id, state="running", attempts=1)
        leases = await database.column(f"SELECT leased_until FROM asyncjobs.jobs WHERE id = {held_there}")
        assert now < leases[0] < now + timedelta(seconds=90)
        (schedule,) = await jobs.schedules()
        assert abs(schedule.next_run_at - now) < timedelta(seconds=PATIENCE)


@pytest.mark.parametrize("attempt", [10_000, 2**31 - 2])
async def test_a_very_late_attempt_waits_the_capped_delay(database, jobs, app, attempt):
    here = await app(max_attempts=2**31 - 1, base_retry_delay=10, max_retry_delay=3600)
    job_id = await jobs.enqueue(Step(name="stubborn", fails_on="here"))
    await database.execute(f"UPDATE {database.table('jobs')} SET attempts = {attempt - 1}")
    async with here.working():
        record = await reaches(jobs, job_id, state="waiting", attempts=attempt)
    assert 3599 < (record.run_at - record.errors[-1].at).total_seconds() < 3961


@pytest.mark.parametrize("first", [2**31 - 1, 2**62 + 1])
async def test_every_operation_works_on_large_ids(database, jobs, app, first):
    if database.dialect == "postgres":
        await database.execute(f"ALTER TABLE asyncjobs.jobs ALTER id RESTART WITH {first}")
    else:
        await database.execute("INSERT INTO sqlite_sequence VALUES ('asyncjobs_jobs', $1)", first - 1)
    here = await app(lease=3, max_attempts=2)
    steps = [Step(name="plain"), Step(name="dies", fails_on="here"), Step(name="held", gated=True)]
    plain, dies, held = ids = await jobs.enqueue_many(steps, lane="L")
    assert ids == [first, first + 1, first + 2]
    keyed = await jobs.enqueue(Step(name="keyed"), key="k", delay=600)
    assert await jobs.enqueue(Step(name="replaced"), key="k", replace=True, delay=600) == keyed

    async with here.working():
        assert (await jobs.wait(plain, timeout=PATIENCE)).state == "completed"
        await reaches(jobs, held, state="running")
        lease = f"SELECT leased_until FROM {database.table('jobs')} WHERE id = {held}"
        granted = await database.fetchval(lease)

        async def renewed():
            return await database.fetchval(lease) > granted

        await eventually(renewed)
        assert await jobs.cancel(held)
        await reaches(jobs, held, state="cancelled")
        await reaches(jobs, dies, state="dead")
        assert await jobs.retry(keyed)
        await reaches(jobs, keyed, state="completed")
    assert await jobs.retry(dies)
    assert await jobs.delete(held)
    assert [record.id for record in await jobs.find(after=plain)] == [dies, keyed]
