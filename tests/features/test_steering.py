import asyncio

import pytest

from asyncjobs import CancelJob, Context
from tests.core.kit import INSERT_NOTE, Held, Note, Once, Undo, finished, lose_lease, run, run_all, working, write_note
from tests.features import second_process
from tests.features.kit import Doomed, fail, swallow_cancellation
from tests.support.queues import reaches
from tests.support.waiting import eventually, never, soon


@pytest.mark.parametrize("action", ["retry", "cancel", "delete"])
async def test_an_unknown_id_changes_nothing(jobs, action):
    assert await getattr(jobs, action)(12345) is False


@pytest.mark.parametrize(("error", "state"), [(ValueError("broken"), "dead"), (CancelJob("not now"), "cancelled")])
async def test_a_retried_job_starts_afresh_under_its_own_id(jobs, error, state):
    seen = []

    @jobs.handler
    async def mended(job: Once, ctx: Context):
        seen.append((ctx.id, ctx.attempt, ctx.lane, ctx.queue))
        if len(seen) == 1:
            raise error

    record = await run(jobs, Once(), lane="a", queue="mail")
    assert record.state == state
    assert await jobs.retry(record.id) is True
    waiting = await jobs.get(record.id)
    assert (waiting.state, waiting.attempts, waiting.finished_at, waiting.errors) == ("waiting", 0, None, record.errors)
    await run_all(jobs)
    done = await jobs.get(record.id)
    assert (done.state, done.error) == ("completed", None)
    assert seen == [(record.id, 1, "a", "mail")] * 2


@pytest.mark.parametrize("lane", [None, "a"])
async def test_retrying_a_waiting_job_starts_it_without_a_poll(connect, notes, lane):
    jobs = await connect(poll_interval=3600)
    jobs.handler(write_note)
    async with working(jobs):
        job_id = await jobs.enqueue(Note(text="now"), delay=3600, lane=lane)
        assert await jobs.retry(job_id) is True
        await finished(jobs, job_id)
    assert await notes() == ["now"]


async def test_a_running_job_is_not_retried_or_deleted_and_a_completed_one_not_retried_or_cancelled(jobs, gate, notes):
    job_id = await jobs.enqueue(Held(name="a"))
    async with working(jobs):
        await gate.reached_by("a")
        assert (await jobs.retry(job_id), await jobs.delete(job_id)) == (False, False)
        gate.open("a")
        await finished(jobs, job_id)
    assert (await jobs.retry(job_id), await jobs.cancel(job_id)) == (False, False)
    assert await notes() == ["a"]


async def test_rivals_that_retry_a_dead_job_leave_one(connect):
    hosts = [await connect() for _ in range(3)]
    hosts[0].handler(fail)
    record = await run(hosts[0], Doomed())
    assert any(await asyncio.gather(*(host.retry(record.id) for host in hosts)))
    assert [(each.id, each.state) for each in await hosts[0].find()] == [(record.id, "waiting")]


@pytest.mark.parametrize("action", ["cancel", "delete"])
async def test_a_waiting_job_that_is_removed_never_runs_and_frees_its_lane_and_key(jobs, notes, action):
    jobs.handler(write_note)
    head, _ = await jobs.enqueue_many([Note(text="head"), Note(text="next")], lane="a", unless_waiting=True)
    assert await getattr(jobs, action)(head) is True
    assert await getattr(jobs, action)(head) is False
    assert await jobs.enqueue(Note(text="head"), lane="a", unless_waiting=True) > head
    await run_all(jobs)
    assert await notes() == ["next", "head"]
    assert await jobs.count(state="cancelled") == (action == "cancel")


@pytest.mark.parametrize("notify", [True, False])
async def test_cancel_stops_a_handler_in_another_process(database, jobs, notes, spawn, notify):
    process = await second_process.start(spawn, database, notify=notify)
    held, behind = await jobs.enqueue_many([Held(name="held"), Note(text="behind")], lane="a")
    await reaches(jobs, held, progress=(1, 2, "half way"))
    assert await jobs.cancel(held) is True
    await process.says("stopped held", timeout=10)  # sooner than the lease's renewal would tell it
    cancelled, _ = await finished(jobs, held, behind)
    assert (cancelled.state, cancelled.errors) == ("cancelled", ())
    assert await notes() == ["behind"]


async def test_a_cancelled_job_holds_its_lane_until_it_has_stopped(jobs, notes):
    jobs.handler(write_note)
    started, cleaning, cleaned = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @jobs.handler
    async def slow_to_stop(job: Once):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cleaning.set()
            await cleaned.wait()

    head, behind = await jobs.enqueue_many([Once(), Note(text="behind")], lane="a")
    async with working(jobs):
        await soon(started.wait())
        await jobs.cancel(head)
        await soon(cleaning.wait())
        await never(notes)
        cleaned.set()
        assert [record.state for record in await finished(jobs, head, behind)] == ["cancelled", "completed"]


async def test_a_handler_that_swallows_its_cancellation_commits_nothing(jobs, notes):
    started = asyncio.Event()

    @jobs.handler
    async def stubborn(job: Once, ctx: Context):
        started.set()
        return await swallow_cancellation(ctx)

    job_id = await jobs.enqueue(Once())
    async with working(jobs):
        await soon(started.wait())
        await jobs.cancel(job_id)
        (record,) = await finished(jobs, job_id)
    assert (record.state, record.result, await notes(), await jobs.count()) == ("cancelled", None, [], 1)


async def test_cancel_stops_a_handler_that_has_its_transaction_open(jobs, notes):
    started = asyncio.Event()

    @jobs.handler
    async def in_transaction(job: Once, ctx: Context):
        await ctx.db.execute(INSERT_NOTE, "uncommitted")
        started.set()
        await asyncio.Event().wait()

    job_id = await jobs.enqueue(Once())
    async with working(jobs):
        await soon(started.wait())
        assert await soon(jobs.cancel(job_id), timeout=10) is True
        (record,) = await finished(jobs, job_id)
    assert (record.state, await notes()) == ("cancelled", [])


async def test_a_cancel_that_races_the_completion_tells_the_truth(connect, notes):
    jobs, operator = await connect(), await connect()
    jobs.handler(write_note)
    answers = {}
    async with working(jobs):
        for n in range(60):
            job_id = await jobs.enqueue(Note(text=str(n)))
            await asyncio.sleep(n % 6 / 2000)
            answers[job_id] = await operator.cancel(job_id)
        records = await finished(jobs, *answers)
    assert {record.id: record.state == "cancelled" for record in records} == answers
    assert sorted(await notes()) == sorted(record.payload["text"] for record in records if not answers[record.id])


async def test_a_job_cancelled_after_its_worker_died_does_not_run_again(database, jobs, gate):
    job_id = await jobs.enqueue(Held(name="a"))
    await lose_lease(database, job_id)
    assert await jobs.cancel(job_id) is True
    async with working(jobs):
        (record,) = await finished(jobs, job_id)
    assert (record.state, gate.started) == ("cancelled", [])


async def test_a_cancelled_job_can_run_again(jobs, gate, notes):
    job_id = await jobs.enqueue(Held(name="a"))
    async with working(jobs):
        await gate.reached_by("a")
        await jobs.cancel(job_id)
        await finished(jobs, job_id)
        await jobs.retry(job_id)
        await eventually(lambda: gate.started == ["a", "a"])
        await never(lambda: gate.cancelled != ["a"])
        gate.open("a")
        await reaches(jobs, job_id, state="completed")
    assert await notes() == ["a"]


@pytest.mark.parametrize("action", ["retry", "cancel", "delete"])
async def test_steering_rolls_back_with_its_transaction(jobs, action):
    job_id = await jobs.enqueue(Once(), delay=3600)
    before = await jobs.get(job_id)
    with pytest.raises(Undo):
        async with jobs.transaction():
            assert await getattr(jobs, action)(job_id) is True
            raise Undo
    assert await jobs.get(job_id) == before


async def test_many_jobs_are_steered_at_once_and_the_changed_ones_returned(jobs):
    ids = await jobs.enqueue_many([Once()] * 1200, delay=3600)
    assert await jobs.cancel_many(iter([*ids[100:], ids[100], 10**30])) == ids[100:]
    assert await jobs.retry_many(ids[:200], state="cancelled") == ids[100:200]
    assert await jobs.delete_many(ids, state="waiting") == ids[:200]
    assert (await jobs.cancel_many(ids), await jobs.retry_many([]), await jobs.count()) == ([], [], 1000)


async def test_cancel_many_can_spare_the_jobs_that_have_started(jobs, gate):
    ids = await jobs.enqueue_many([Held(name="runs"), Held(name="waits")], lane="a")
    async with working(jobs):
        await gate.reached_by("runs")
        assert await jobs.cancel_many(ids, state="waiting") == ids[1:]
        gate.open("runs")
        assert [record.state for record in await finished(jobs, *ids)] == ["completed", "cancelled"]
