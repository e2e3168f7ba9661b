import asyncio

import pytest

from asyncjobs import CancelJob, ConfigurationError, Context, Handlers, Job, Jobs, acting_as
from tests.core.kit import INSERT_NOTE, finished, lose_lease, run_all, working
from tests.features.kit import ACME
from tests.support.marks import only_postgres
from tests.support.queues import reaches
from tests.support.waiting import eventually


class Charge(Job, max_attempts=2, timeout=0.5):
    trouble: str


class BigCharge(Charge, max_attempts=1):
    pass


async def charge(job: Charge | BigCharge, ctx: Context):
    if job.trouble == "hangs":
        await asyncio.Event().wait()
    elif job.trouble == "cannot commit":
        ctx.db.add(INSERT_NOTE, None)
    elif job.trouble == "cancels":
        raise CancelJob
    elif job.trouble == "raises" or (job.trouble == "raises once" and ctx.attempt == 1):
        raise ValueError("declined")


@pytest.fixture
def deaths(jobs, notes):
    """What the hook was told. It also writes a note."""
    deaths, handlers = [], Handlers()
    handlers.handler(charge)

    @handlers.on_dead
    async def mourn(job: Charge, ctx: Context):
        deaths.append((job, ctx.death.id, ctx.death.error, ctx.principal))
        ctx.db.add(INSERT_NOTE, job.trouble)

    jobs.include(handlers)
    return deaths


@pytest.mark.parametrize("trouble", ["raises", "hangs", "cannot commit"])
async def test_the_hook_runs_once_for_the_dead_job_and_its_principal(jobs, deaths, notes, trouble):
    with acting_as(ACME):
        job_id = await jobs.enqueue(BigCharge(trouble=trouble), queue="money", lane="a")
    await run_all(jobs, queues=["money"])
    dead, hook = await jobs.find()
    assert deaths == [(BigCharge(trouble=trouble), job_id, dead.error, ACME)]
    assert (dead.state, hook.state, await notes()) == ("dead", "completed", [trouble])


async def test_only_death_reaches_the_hook(jobs, deaths, notes):
    ids = await jobs.enqueue_many(Charge(trouble=trouble) for trouble in ("none", "cancels", "raises once", "raises"))
    ids.append(await jobs.enqueue(Charge(trouble="expires"), expires=0))
    async with working(jobs) as worker:
        await finished(jobs, *ids)
        await worker.drain()
    assert await notes() == ["raises"]


async def test_a_job_that_dies_of_a_lost_lease_reaches_the_hook(database, jobs, deaths, notes):
    job_id = await jobs.enqueue(BigCharge(trouble="none"))
    await database.execute(f"UPDATE {database.table('jobs')} SET attempts = 1")
    await lose_lease(database, job_id)
    async with working(jobs), working(jobs):
        await eventually(notes)
    assert [(id, error.partition(":")[0]) for _, id, error, _ in deaths] == [(job_id, "LeaseLost")]
    assert await jobs.count() == 2


async def test_a_hook_that_fails_is_retried_and_its_own_death_calls_no_hook(connect):
    jobs, attempts = await connect(max_attempts=2), []
    jobs.handler(charge)

    @jobs.on_dead
    async def broken(job: Charge, ctx: Context):
        attempts.append(ctx.attempt)
        raise ValueError

    job_id = await jobs.enqueue(BigCharge(trouble="raises"))
    async with working(jobs) as worker:
        await reaches(jobs, job_id + 1, state="dead")
        await worker.drain()
    assert (attempts, await jobs.count()) == ([1, 2], 2)


@only_postgres
async def test_a_death_is_never_committed_without_its_hook(database, jobs, deaths, caplog):
    table = database.table("jobs")
    await database.execute(f"ALTER TABLE {table} ADD CHECK (kind = 'BigCharge')")
    job_id = await jobs.enqueue(BigCharge(trouble="raises"))
    async with working(jobs):
        await eventually(lambda: "cannot be recorded" in caplog.text)
    assert not (await jobs.get(job_id)).state.finished


def test_a_type_has_one_hook():
    async def mourn(job: Charge):
        pass

    jobs = Jobs()
    jobs.on_dead(mourn)
    with pytest.raises(ConfigurationError, match="two on_dead hooks"):
        jobs.on_dead(mourn)
