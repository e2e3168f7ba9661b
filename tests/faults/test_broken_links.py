"""A link to PostgreSQL that is cut at the worst moment, or goes silent."""

import asyncio
import time

import pytest

from asyncjobs import DatabaseUnavailable, every
from tests.faults.app import App, Step, effects
from tests.support.logs import logged
from tests.support.marks import only_postgres
from tests.support.queues import fast_jobs, reaches
from tests.support.waiting import eventually, soon

pytestmark = only_postgres
LEASE = 2

around_commit = pytest.mark.parametrize("lost", ["request", "reply"], ids=["before", "after"])
in_and_out_of_a_transaction = pytest.mark.parametrize("in_transaction", [False, True], ids=["buffered", "begun"])


@around_commit
@in_and_out_of_a_transaction
async def test_a_cut_around_a_jobs_commit_leaves_one_set_of_effects(database, jobs, proxy, app, lost, in_transaction):
    here = await app(proxy.url)
    cut = proxy.cut_at(lost, b"COMMIT")
    async with here.working() as worker:
        job_id = await jobs.enqueue(Step(name="once", in_transaction=in_transaction))
        await soon(cut)
        await reaches(jobs, job_id, state="completed")
        await soon(worker.drain())
    assert await effects(database) == ["once"]


async def test_a_commit_whose_reply_is_lost_is_not_logged_as_a_death(jobs, proxy, app, caplog):
    here = await app(proxy.url, max_attempts=1)
    cut = proxy.cut_at("reply", b"COMMIT")
    async with here.working() as worker:
        job_id = await jobs.enqueue(Step(name="once", in_transaction=True))
        await soon(cut)
        await soon(worker.drain())
    assert (await jobs.get(job_id)).state == "completed"
    assert not logged(caplog, "is dead")


@around_commit
async def test_a_cut_around_an_enqueues_commit_raises_and_never_doubles_the_jobs(jobs, proxy, app, lost):
    here = await app(proxy.url)
    proxy.cut_at(lost, b"COMMIT")
    with pytest.raises(Exception, match="connection"):
        await here.jobs.enqueue_many(Step(name=str(n)) for n in range(500))
    assert await here.jobs.count() == {"request": 0, "reply": 500}[lost]


@pytest.mark.parametrize("lane", [None, "L"])
async def test_a_claim_whose_reply_is_lost_costs_no_attempt(jobs, proxy, app, lane):
    job_id = await jobs.enqueue(Step(name="unheard of"), lane=lane)
    here = await app(proxy.url, max_attempts=1)
    cut = proxy.cut_at("reply", b"unheard of")
    async with here.working():
        await soon(cut)
        record = await reaches(jobs, job_id, state="completed")
    assert (record.attempts, record.errors, here.started) == (1, (), ["unheard of"])


async def test_a_worker_that_cannot_renew_cancels_its_handlers_before_their_leases_end(database, jobs, proxy, app):
    await jobs.enqueue(Step(name="cut off", gated=True), lane="L")
    here = await app(proxy.url, lease=2 * LEASE)
    async with here.working(), database.connect() as connection:
        await eventually(lambda: here.started)
        proxy.stall()
        while not here.cancelled:
            await asyncio.sleep(0.005)
        assert await connection.fetchval(f"SELECT leased_until > now() FROM {database.table('jobs')}")
        proxy.resume()


async def test_a_silent_link_makes_the_worker_unhealthy_until_it_has_connected_anew(database, jobs, proxy, app):
    here = await app(proxy.url, lease=LEASE)
    async with here.working() as worker:
        await reaches(jobs, await jobs.enqueue(Step(name="before")), state="completed")
        proxy.stall()
        await eventually(lambda: not worker.healthy)
        proxy.stall(new_connections=False)  # the old ones stay silent for good
        await eventually(lambda: worker.healthy)
        await reaches(jobs, await jobs.enqueue(Step(name="after")), state="completed")
    assert await effects(database) == ["after", "before"]


@in_and_out_of_a_transaction
async def test_stopping_meets_its_deadline_on_a_silent_link(jobs, proxy, in_transaction):
    await jobs.enqueue(Step(name="running", gated=True, in_transaction=in_transaction))
    here = App(fast_jobs())
    async with here.jobs.connect(proxy.url), here.working(shutdown_grace=0.2):
        await eventually(lambda: here.started)
        await asyncio.sleep(0.1)
        proxy.stall()
        asked_at = time.monotonic()
    # Far below the lease and every network timeout, any of which it might wrongly wait for.
    assert time.monotonic() - asked_at < 9


@in_and_out_of_a_transaction
async def test_a_host_that_vanishes_just_before_its_commit_does_not_keep_the_lane(
    database, jobs, proxy, app, in_transaction
):
    vanishing, heir = await app(proxy.url, "vanishing", lease=LEASE), await app(name="heir")
    silence = proxy.stall_at("request", b"COMMIT")
    async with vanishing.working():
        steps = [Step(name="head", in_transaction=in_transaction), Step(name="behind")]
        _, behind = await jobs.enqueue_many(steps, lane="L")
        await soon(silence)
        async with heir.working():
            await jobs.wait(behind, timeout=8 * LEASE)
        proxy.cut()
    assert await database.fetch("SELECT * FROM effects ORDER BY 1") == [("behind", "heir"), ("head", "heir")]


async def test_a_host_that_vanishes_during_a_tick_does_not_stop_the_schedule(jobs, proxy, app):
    vanishing, heir = await app(proxy.url, lease=LEASE), await app()
    for each in (vanishing, heir):
        each.jobs.schedule(Step(name="tick"), every(seconds=0.2))
    silence = proxy.stall_at("request", b"COMMIT")
    async with vanishing.working():
        await soon(silence)
        async with heir.working():
            await eventually(lambda: heir.started, timeout=8 * LEASE)
        proxy.cut()


async def test_an_enqueue_that_cannot_connect_says_that_nothing_was_written(jobs, proxy, app):
    here = await app(proxy.url)
    await proxy.__aexit__()
    await asyncio.sleep(0.05)
    with pytest.raises(DatabaseUnavailable, match="cannot connect"):
        await here.jobs.enqueue(Step(name="refused"))
    assert await jobs.count() == 0
