import asyncio
import gc
import logging
import signal
import sqlite3
import time
import weakref
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta

import asyncpg
import pytest

from asyncjobs import ConfigurationError, Context, Job
from tests.core import second_process
from tests.core.kit import (
    INSERT_NOTE,
    Gate,
    Held,
    Note,
    Once,
    Undo,
    finished,
    lose_lease,
    run,
    run_all,
    working,
    write_note,
)
from tests.support.logs import logged
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import fast_jobs, reaches
from tests.support.waiting import PATIENCE, eventually, never, soon

# With this poll interval, only a wake-up can start a job before the test gives up.
NO_POLL = 3600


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


async def test_it_never_leases_more_than_it_can_start_even_with_stale_statistics(database, jobs):
    table = database.table("jobs")
    await database.execute(f"ANALYZE {table}")
    leased = set()

    @jobs.handler
    async def count(job: Note, ctx: Context):
        leased.add(await ctx.db.fetchval(f"SELECT count(*) FROM {table} WHERE leased_until IS NOT NULL"))

    await jobs.enqueue_many([Note(text="a")] * 1000)
    await run_all(jobs, concurrency=3)
    assert await jobs.count(state="completed") == 1000
    assert max(leased) == 3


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


@pytest.mark.parametrize("lane", [None, "x"])
@pytest.mark.parametrize("way", ["alone", "in a transaction", "on a connection"])
async def test_new_work_wakes_an_idle_worker(database, connect, notes, way, lane):
    jobs = await connect(poll_interval=NO_POLL)
    jobs.handler(write_note)
    async with working(jobs) as worker:
        for _ in range(3):
            await soon(worker.drain())
            if way == "alone":
                job_id = await jobs.enqueue(Note(text="a"), lane=lane)
            else:
                async with jobs.transaction() if way == "in a transaction" else database.transaction() as opened:
                    connection = opened if way == "on a connection" else None
                    job_id = await jobs.enqueue(Note(text="a"), lane=lane, connection=connection)
                    await asyncio.sleep(0.02)  # a wake-up sent before the commit would be spent by now
            await reaches(jobs, job_id, state="completed")


async def test_new_work_wakes_a_worker_in_another_process(database, jobs, notes, spawn):
    await second_process.start(spawn, second_process.worker, database, poll_interval=NO_POLL).says("ready")
    for options in ({}, {"lane": "x"}, {"delay": 0.1}, {}):
        await finished(jobs, await jobs.enqueue(Note(text="a"), **options))
    assert len(await notes()) == 4


async def test_finishing_a_lanes_job_wakes_the_worker_that_can_run_the_next(connect, notes):
    first, second = await connect(poll_interval=NO_POLL), await connect(poll_interval=NO_POLL)
    gate = Gate(first)
    second.handler(write_note)
    _, behind = await first.enqueue_many([Held(name="head"), Note(text="behind")], lane="x")
    async with working(first), working(second):
        await gate.reached_by("head")
        await never(notes, during=0.1)
        gate.open("head")
        await reaches(first, behind, state="completed")


async def test_without_notify_another_hosts_work_waits_for_the_poll(connect, notes):
    producer = await connect()
    sleepy, polling = await connect(notify=False, poll_interval=NO_POLL), await connect(notify=False)
    for jobs in (sleepy, polling):
        jobs.handler(write_note)
    async with working(sleepy) as worker:
        await soon(worker.drain())
        await producer.enqueue(Note(text="first"))
        await never(notes)
    async with working(polling):
        await finished(producer, await producer.enqueue(Note(text="second")))


@pytest.mark.parametrize("lane", [None, "x"])
async def test_a_delayed_job_starts_at_its_time_without_a_poll(connect, notes, lane):
    jobs = await connect(poll_interval=NO_POLL)
    jobs.handler(write_note)
    async with working(jobs):
        await jobs.enqueue(Note(text="much later"), delay=1800)
        record = await reaches(jobs, await jobs.enqueue(Note(text="a"), delay=0.3, lane=lane), state="completed")
    assert record.started_at >= record.run_at >= record.created_at + timedelta(seconds=0.29)


async def test_a_job_that_outlasts_five_leases_with_all_slots_busy_starts_once_even_while_stopping(connect, notes):
    jobs, rival = await connect(lease=1), await connect(lease=1)
    gate, rival_gate = Gate(jobs), Gate(rival)
    ids = await jobs.enqueue_many([Held(name="plain"), Held(name="laned").using(lane="x")])
    async with jobs.worker(concurrency=1, lane_concurrency=1, shutdown_grace=20) as worker:
        await gate.reached_by("plain", "laned")
        async with working(rival):
            await never(lambda: rival_gate.started or gate.cancelled, during=2.5)
            stop = asyncio.create_task(worker.stop())
            await never(lambda: rival_gate.started or gate.cancelled, during=2.5)
            gate.open("plain", "laned")
            assert [record.attempts for record in await finished(jobs, *ids)] == [1, 1]
        await stop


async def test_a_blocked_event_loop_is_reported(connect, caplog):
    jobs = await connect(lease=1)

    @jobs.handler
    async def block(job: Note):
        time.sleep(1.5)

    await jobs.enqueue(Note(text="a"))
    async with working(jobs):
        await eventually(lambda: logged(caplog, "event loop"))


@only_sqlite
async def test_a_handler_that_holds_the_write_lock_is_named_and_costs_no_job_its_lease(connect, notes, caplog):
    jobs = await connect(lease=1)
    gate = Gate(jobs)

    @jobs.handler
    async def hog(job: Note, ctx: Context):
        await ctx.db.begin()
        await asyncio.sleep(2.2)

    bystander = await jobs.enqueue(Held(name="bystander"))
    async with working(jobs):
        await gate.reached_by("bystander")
        hogging = await jobs.enqueue(Note(text="a"))
        await finished(jobs, hogging)
        gate.open("bystander")
        assert [record.attempts for record in await finished(jobs, hogging, bystander)] == [1, 1]
    assert gate.started == ["bystander"]
    assert logged(caplog, "Note", "lock")


async def test_a_payload_that_no_longer_validates_fails_its_attempt_and_names_the_field(connect):
    old, new = await connect(), await connect(max_attempts=2)

    class Before(Job, kind="order"):
        quantity: str

    class After(Job, kind="order"):
        quantity: int

    @new.handler
    async def handle(job: After):
        pass

    job_id = await old.enqueue(Before(quantity="confidential"))
    async with working(new):
        [record] = await finished(new, job_id)
    assert (record.state, record.attempts) == ("dead", 2)
    assert "quantity" in record.error
    assert "confidential" not in record.error


async def test_an_unknown_kind_is_reported_and_left_for_a_worker_that_knows_it(connect, notes, caplog):
    old, new = await connect(), await connect()
    Gate(old)
    new.handler(write_note)
    ids = await new.enqueue_many([Note(text="a"), Note(text="b").using(lane="x")])
    async with working(old):
        await eventually(lambda: logged(caplog, "Note", "handler", level=logging.WARNING))
        assert [(record.state, record.attempts) for record in await old.find()] == [("waiting", 0)] * 2
        async with working(new):
            assert [record.attempts for record in await finished(new, *ids)] == [1, 1]


async def test_an_old_worker_does_not_bury_a_new_kind_whose_lease_was_lost(database, connect, notes):
    old, new = await connect(lease=1, max_attempts=1), await connect(lease=2)
    Gate(old)
    new.handler(write_note)
    job_id = await new.enqueue(Note(text="a"))
    await database.execute(f"UPDATE {database.table('jobs')} SET attempts = 1")
    await lose_lease(database, job_id)
    async with working(old):
        await never(lambda: old.count(state="dead"), during=1.5)
    async with working(new):
        await reaches(new, job_id, state="completed")


@pytest.mark.parametrize(
    "edit",
    [
        "payload = 'not json'",
        "payload = '[]'",
        "rights = '{', user_id = 'u7'",
        "trace = '?'",
        "failures = '?'",
        "attempts = 2147483647",
        "attempts = -5",
        "priority = 1000",
        "priority = -1000",
        "kind = ''",
    ],
)
async def test_a_waiting_row_edited_by_hand_costs_that_row_at_most(database, jobs, notes, edit):
    jobs.handler(write_note)
    edited, neighbour = await jobs.enqueue_many([Note(text="edited"), Note(text="neighbour")])
    # Refusing the edit is as good as surviving it.
    with suppress(asyncpg.PostgresError, sqlite3.IntegrityError):
        await database.execute(f"UPDATE {database.table('jobs')} SET {edit} WHERE id = $1", edited)
    async with working(jobs) as worker:
        await reaches(jobs, neighbour, state="completed", attempts=1)
        await finished(jobs, await jobs.enqueue(Note(text="later")))
        assert worker.healthy
    assert edited in [record.id for record in await jobs.find()]


async def test_a_running_row_deleted_by_hand_commits_nothing_and_frees_its_lane(database, jobs, gate, notes, caplog):
    deleted, behind = await jobs.enqueue_many([Held(name="deleted"), Held(name="behind")], lane="x")
    async with working(jobs):
        await gate.reached_by("deleted")
        await database.execute(f"DELETE FROM {database.table('jobs')} WHERE id = $1", deleted)
        gate.open("deleted", "behind")
        await finished(jobs, behind)
        await eventually(lambda: logged(caplog, deleted))
    assert await notes() == ["behind"]


async def test_it_goes_on_after_its_table_was_missing_for_a_while(database, jobs, notes, caplog):
    jobs.handler(write_note)
    async with working(jobs):
        await database.execute(f"ALTER TABLE {database.table('paused')} RENAME TO away")
        job_id = await jobs.enqueue(Note(text="a"))
        await eventually(lambda: logged(caplog))
        away, name = ("asyncjobs.away", "paused") if database.dialect == "postgres" else ("away", "asyncjobs_paused")
        await database.execute(f"ALTER TABLE {away} RENAME TO {name}")
        await reaches(jobs, job_id, state="completed")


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


@pytest.mark.parametrize("lane", [None, "x"])
@pytest.mark.parametrize("direction", ["", "-"], ids=["future", "past"])
async def test_an_infinite_due_time_set_by_hand_costs_that_row_at_most(database, jobs, notes, direction, lane):
    jobs.handler(write_note)
    infinity = f"'{direction}infinity'" if database.dialect == "postgres" else f"{direction}9e999"
    edited = await jobs.enqueue(Note(text="edited"), lane=lane)
    await database.execute(f"UPDATE {database.table('jobs')} SET run_at = {infinity}")
    async with working(jobs):
        for _ in range(2):
            await reaches(jobs, await jobs.enqueue(Note(text="a"), lane=lane and "y"), state="completed", attempts=1)
    assert edited in [record.id for record in await jobs.find()]


@only_sqlite
async def test_bytes_that_are_no_text_in_a_row_cost_that_row_at_most(database, jobs, notes):
    jobs.handler(write_note)
    edited, neighbour = await jobs.enqueue_many([Note(text="edited"), Note(text="neighbour")])
    await database.execute("UPDATE asyncjobs_jobs SET payload = CAST(x'ff' AS text) WHERE id = $1", edited)
    async with working(jobs):
        await reaches(jobs, neighbour, state="completed", attempts=1)


async def test_a_finished_job_copied_back_by_hand_costs_that_row_at_most(database, jobs, notes):
    jobs.handler(write_note)
    await run(jobs, Note(text="copied"))
    columns = "id, kind, payload"
    await database.execute(
        f"INSERT INTO {database.table('jobs')} ({columns}) SELECT {columns} FROM {database.table('history')}"
    )
    assert (await run(jobs, Note(text="neighbour"))).attempts == 1


@only_postgres
@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
async def test_a_stricter_default_isolation_level_fails_no_job(database, notes, level):
    name = await database.fetchval("SELECT current_database()")
    await database.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    first, second = fast_jobs(lease=1.5), fast_jobs(lease=1.5)

    async def work(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, job.text)
        if job.text == "long":
            await ctx.db.begin()
            await asyncio.sleep(0.7)  # past a renewal, which updates the job's row behind the transaction's back

    for jobs in (first, second):
        jobs.handler(work)
    async with first.connect(database.url), second.connect(database.url), working(first), working(second):
        batch = [Note(text="long"), *(Note(text="a").using(lane=n % 10 or None) for n in range(100))]
        for job_id in await first.enqueue_many(batch):
            assert (await first.wait(job_id, timeout=PATIENCE)).attempts == 1
    assert len(await notes()) == 101


async def test_a_handler_registered_while_it_runs_is_used(jobs, notes):
    job_id = await jobs.enqueue(Note(text="a"))
    async with working(jobs):
        jobs.handler(write_note)
        await finished(jobs, job_id)
    assert await notes() == ["a"]


async def test_a_lanes_next_job_goes_to_an_idle_worker_without_a_poll(connect, notes):
    busy, idle = await connect(poll_interval=NO_POLL), await connect(poll_interval=NO_POLL)
    gate, idle_gate = Gate(busy), Gate(idle)
    await busy.enqueue_many([Held(name="head"), Held(name="behind")], lane="x")
    async with working(busy, lane_concurrency=1):
        await gate.reached_by("head")
        await busy.enqueue(Held(name="other"), lane="y", queue="mine")
        async with working(idle, queues=["default"]):
            await never(lambda: idle_gate.started, during=0.1)
            gate.open("head")
            await eventually(lambda: "behind" in gate.started + idle_gate.started)
