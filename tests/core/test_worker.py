import asyncio
import gc
import logging
import signal
import weakref
from contextvars import ContextVar

import pytest

from asyncjobs import ConfigurationError, Context
from tests.core import second_process
from tests.core.kit import INSERT_NOTE, Held, Note, Once, Undo, finished, run, run_all, working, write_note
from tests.support.waiting import eventually, never, soon


async def test_handlers_run_on_the_callers_loop_and_signals_are_left_alone(jobs):
    def signal_handlers():
        return [signal.getsignal(signum) for signum in (signal.SIGINT, signal.SIGTERM)]

    seen = []

    @jobs.handler
    async def look(job: Note):
        seen.append((asyncio.get_running_loop(), signal_handlers()))

    before = signal_handlers()
    await run(jobs, Note(text="a"))
    assert seen == [(asyncio.get_running_loop(), before)]


async def test_a_context_variable_set_by_one_job_does_not_reach_the_next(jobs):
    variable = ContextVar("variable", default="unset")

    @jobs.handler
    async def swap(job: Note):
        seen = variable.get()
        variable.set(job.text)
        return seen

    await jobs.enqueue_many([Note(text="a")] * 3, lane="x")
    await run_all(jobs)
    assert [record.result for record in await jobs.find()] == ["unset"] * 3


@pytest.mark.parametrize(
    ("option", "value"), [("concurrency", -1), ("lane_concurrency", -1), ("shutdown_grace", -1), ("concurrency", "x")]
)
async def test_a_bad_option_is_refused_by_name(jobs, option, value):
    with pytest.raises(ConfigurationError, match=option):
        jobs.worker(**{option: value})


async def test_a_concurrency_of_one_runs_jobs_one_after_another_oldest_first(jobs):
    events = []

    async def record(name):
        events.append(name)
        await asyncio.sleep(0.001)
        events.append(name)

    @jobs.handler
    async def note(job: Note):
        await record(job.text)

    @jobs.handler
    async def held(job: Held):
        await record(job.name)

    for n in range(12):
        await jobs.enqueue(Note(text=str(n)) if n % 3 else Held(name=str(n)), queue=f"queue {n % 2}")
    await run_all(jobs, concurrency=1)
    assert events == [str(n // 2) for n in range(24)]


@pytest.mark.parametrize(("queues", "ran"), [(None, "abc"), (["a", "c"], "ac"), (["default"], "")])
async def test_it_runs_only_its_queues(jobs, notes, queues, ran):
    jobs.handler(write_note)
    await jobs.enqueue_many([Note(text=queue).using(queue=queue) for queue in "abc"])
    await run_all(jobs, queues=queues)
    assert sorted(await notes()) == list(ran)


async def test_processes_share_the_work_and_do_each_job_once(database, jobs, notes, spawn):
    for worker in [second_process.start(spawn, second_process.worker, database) for _ in range(2)]:
        await worker.says("ready")
    texts = [f"{n:03}" for n in range(300)]
    await finished(jobs, *await jobs.enqueue_many([Note(text=text) for text in texts]))
    assert sorted(await notes()) == texts
    assert {record.attempts for record in await jobs.find(limit=300)} == {1}


async def test_drain_waits_for_running_jobs_and_their_follow_ups(jobs, notes):
    release = asyncio.Event()

    @jobs.handler
    async def lead(job: Held, ctx: Context):
        await release.wait()
        ctx.enqueue_on_commit(Note(text="follow-up"), lane="x")

    jobs.handler(write_note)
    async with working(jobs) as worker:
        await jobs.enqueue(Held(name="lead"))
        drain = asyncio.create_task(worker.drain())
        await never(drain.done)
        release.set()
        await soon(drain)
        assert await notes() == ["follow-up"]


async def test_drain_ignores_what_the_worker_could_not_run(jobs, notes):
    jobs.handler(write_note)
    await jobs.pause("paused")
    note = Note(text="a")
    await jobs.enqueue_many([note.using(delay=3600), note.using(queue="other"), note.using(queue="paused"), Once()])
    await jobs.enqueue_many([Once(), note], lane="behind an unknown kind")
    await run_all(jobs, queues=["default", "paused"])
    assert await jobs.count(state="waiting") == 6


async def test_drain_waits_for_a_lane_that_another_worker_is_busy_with(connect, gate, jobs, notes):
    other = await connect()
    other.handler(write_note)
    await jobs.enqueue_many([Held(name="first"), Note(text="second")], lane="x")
    async with working(jobs):
        await gate.reached_by("first")
        drain = asyncio.create_task(run_all(other))
        await never(drain.done)
        gate.open("first")
        await drain
    assert await notes() == ["first", "second"]


async def test_it_is_healthy_only_while_it_runs(jobs):
    worker = working(jobs)
    assert not worker.healthy
    async with worker:
        assert worker.healthy
    assert not worker.healthy


async def test_failed_jobs_free_what_they_held(jobs, monkeypatch):
    # pytest keeps every log record, and with it the frames of the traceback.
    monkeypatch.setattr(logging.getLogger("asyncjobs"), "propagate", False)
    monkeypatch.setattr(logging.getLogger("asyncjobs"), "handlers", [logging.NullHandler()])
    alive = weakref.WeakSet()

    class Large:
        pass

    @jobs.handler
    async def fail(job: Once, ctx: Context):
        alive.add(large := Large())
        ctx.db.add(INSERT_NOTE, "a")
        raise Undo(large)

    async with working(jobs) as worker:
        await finished(jobs, await jobs.enqueue(Once()))
        await soon(worker.drain())
        base = len(asyncio.all_tasks())
        await jobs.enqueue_many([Once()] * 1000)
        await soon(worker.drain())
        assert await jobs.count(state="dead") == 1001
        gc.collect()
        assert len(alive) == 0
        await eventually(lambda: len(asyncio.all_tasks()) <= base)


async def test_a_handler_registered_while_it_runs_is_used(jobs, notes):
    job_id = await jobs.enqueue(Note(text="a"))
    async with working(jobs):
        jobs.handler(write_note)
        await finished(jobs, job_id)
    assert await notes() == ["a"]
