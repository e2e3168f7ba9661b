import asyncio
from contextlib import suppress

import pytest

from asyncjobs import Context
from tests.core.kit import INSERT_NOTE, Gate, Held, Note, Undo, run_all, working
from tests.support.logs import logged
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import fast_jobs
from tests.support.waiting import eventually, never, soon


async def states(jobs):
    return [(record.state, record.attempts) for record in await jobs.find()]


async def serve(worker):
    async with worker:
        await asyncio.Event().wait()


@pytest.mark.parametrize("way", ["leave the block", "stop", "cancel run", "cancel the block"])
async def test_stopping_starts_no_new_job_and_lets_running_ones_finish(jobs, gate, notes, way):
    worker = jobs.worker(concurrency=1)

    async def leave():
        async with worker:
            await gate.reached_by("plain", "laned")

    await jobs.enqueue_many([Held(name="plain"), Held(name="left")])
    await jobs.enqueue_many([Held(name="laned"), Held(name="left")], lane="x")
    task = asyncio.create_task(
        leave() if way == "leave the block" else serve(worker) if way == "cancel the block" else worker.run()
    )
    await gate.reached_by("plain", "laned")
    stop = asyncio.create_task(worker.stop()) if way == "stop" else task
    if way.startswith("cancel"):
        task.cancel()

    await never(lambda: stop.done() or gate.cancelled)
    gate.open("plain", "laned", "left")
    await soon(asyncio.wait([task, stop]))

    assert task.cancelled() == way.startswith("cancel")
    assert await states(jobs) == [("completed", 1), ("waiting", 0)] * 2
    assert sorted(await notes()) == ["laned", "plain"]


async def test_an_error_in_the_block_stops_the_worker_and_is_raised(jobs, gate, notes):
    await jobs.enqueue(Held(name="a"))
    with pytest.raises(Undo):
        async with jobs.worker():
            await gate.reached_by("a")
            asyncio.get_running_loop().call_later(0.05, gate.open, "a")
            raise Undo
    assert await notes() == ["a"]


async def test_an_idle_worker_stops_without_waiting_for_the_poll(connect):
    jobs = await connect(poll_interval=3600, lease=3600)
    async with jobs.worker() as worker:
        await soon(worker.stop())
        await soon(worker.stop())
        assert not worker.healthy


@only_sqlite  # it takes ten seconds, and the database plays no part
async def test_a_long_stop_names_the_running_jobs_in_the_log(jobs, gate, caplog):
    job_id = await jobs.enqueue(Held(name="a"))
    with caplog.at_level("INFO", "asyncjobs"):
        async with jobs.worker(shutdown_grace=40) as worker:
            await gate.reached_by("a")
            stop = asyncio.create_task(worker.stop())
            await eventually(lambda: logged(caplog, "Held", job_id, " s", level=0))
            gate.open("a")
            await stop


@pytest.mark.parametrize("grace", [0, 0.2])
async def test_when_the_grace_ends_jobs_are_cancelled_and_handed_back(jobs, gate, notes, caplog, grace):
    ids = await jobs.enqueue_many([Held(name="plain"), Held(name="laned").using(lane="x")])
    due = [record.run_at for record in await jobs.find()]
    loop = asyncio.get_running_loop()
    async with jobs.worker(shutdown_grace=grace):
        await gate.reached_by("plain", "laned")
        stopped_at = loop.time()

    assert loop.time() - stopped_at >= grace
    assert (sorted(gate.cancelled), await notes()) == (["laned", "plain"], [])
    assert [(r.state, r.attempts, r.run_at, len(r.errors)) for r in await jobs.find()] == [
        ("waiting", 0, run_at, 0) for run_at in due
    ]
    assert all(logged(caplog, "Held", job_id) for job_id in ids)

    gate.open("plain", "laned")
    await run_all(jobs)
    assert await states(jobs) == [("completed", 1)] * 2


@pytest.mark.parametrize("way", ["run", "block", "stop"])
async def test_cancelling_the_stop_itself_hands_jobs_back(jobs, gate, notes, way):
    await jobs.enqueue(Held(name="a"))
    worker = jobs.worker()
    task = asyncio.create_task(serve(worker) if way == "block" else worker.run())
    await gate.reached_by("a")
    if way == "stop":
        stop = asyncio.create_task(worker.stop())
    else:
        (stop := task).cancel()
    await never(stop.done, during=0.1)
    stop.cancel()
    await soon(asyncio.wait([task, stop]))
    assert (gate.cancelled, await states(jobs), await notes()) == (["a"], [("waiting", 0)], [])


async def test_a_hand_back_wakes_another_worker(connect, notes):
    leaving, staying = await connect(), await connect(poll_interval=3600)
    first, second = Gate(leaving), Gate(staying)
    await leaving.enqueue_many([Held(name="plain"), Held(name="laned").using(lane="x")])
    async with working(leaving) as worker:
        await first.reached_by("plain", "laned")
        async with working(staying):
            await never(lambda: second.started, during=0.1)
            await worker.stop()
            await second.reached_by("plain", "laned")


async def test_a_stale_run_cannot_hand_back_the_newer_ones_job(database, jobs, gate):
    await jobs.enqueue(Held(name="a"))
    async with working(jobs):
        await gate.reached_by("a")
        await database.execute(f"UPDATE {database.table('jobs')} SET token = -1")
    assert await states(jobs) == [("running", 1)]


@pytest.mark.parametrize("begun", [False, True], ids=["buffered", "begun"])
@pytest.mark.parametrize("reaction", ["gives way", "returns", "raises", "carries on"])
async def test_a_cancelled_handler_commits_nothing_however_it_reacts(jobs, notes, begun, reaction):
    started, test_over = asyncio.Event(), asyncio.Event()

    @jobs.handler
    async def stubborn(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, "a")
        if begun:
            await ctx.db.begin()
        started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if reaction == "gives way":
                raise
            if reaction == "raises":
                raise Undo from None
        while reaction == "carries on" and not test_over.is_set():
            with suppress(asyncio.CancelledError):
                await test_over.wait()

    await jobs.enqueue(Note(text="a"))
    try:
        async with working(jobs) as worker:
            await soon(started.wait())
            await soon(worker.stop())
        await soon(jobs.enqueue(Held(name="the database is free")))
    finally:
        test_over.set()
    await never(notes, during=0.1)
    assert (await states(jobs))[0] == ("waiting", 0)


async def test_stopping_in_the_middle_of_a_flood_leaves_no_job_leased_or_charged(jobs, notes):
    @jobs.handler
    async def quick(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, job.text)
        await asyncio.sleep(int(job.text) % 3 / 1000)

    await jobs.enqueue_many([Note(text=str(n)).using(lane=n % 20 if n % 2 else None) for n in range(600)])
    for milliseconds in range(0, 20, 2):
        async with working(jobs, concurrency=10):
            await asyncio.sleep(milliseconds / 1000)
        assert await jobs.count(state="running") == 0
    await run_all(jobs)
    assert {(record.state, record.attempts) for record in await jobs.find(limit=600)} == {("completed", 1)}
    assert sorted(map(int, await notes())) == list(range(600))


@only_postgres
@pytest.mark.parametrize("begun", [False, True], ids=["in its commit", "in its handler"])
async def test_a_job_stuck_behind_the_apps_lock_is_handed_back(database, jobs, notes, begun):
    @jobs.handler
    async def write(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, job.text)
        if begun:
            await ctx.db.begin()

    await jobs.enqueue(Note(text="a"))
    async with database.transaction() as connection:
        await connection.execute("LOCK TABLE notes")
        async with working(jobs) as worker:
            await eventually(lambda: connection.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            await soon(worker.stop())
        assert await states(jobs) == [("waiting", 0)]
    assert await notes() == []


async def test_a_laned_handler_that_ignores_cancellation_delays_no_stop_and_keeps_its_lane(jobs, connect, notes):
    started, test_over = asyncio.Event(), asyncio.Event()
    successor = await connect()
    gate = Gate(successor)

    @jobs.handler
    async def stubborn(job: Held):
        started.set()
        while not test_over.is_set():
            with suppress(asyncio.CancelledError):
                await test_over.wait()

    await jobs.enqueue_many([Held(name="first"), Held(name="second")], lane="x")
    try:
        async with working(jobs) as worker:
            await soon(started.wait())
            await soon(worker.stop())
        async with working(successor):
            await never(lambda: gate.started)
    finally:
        test_over.set()


async def test_closing_the_queue_under_a_running_worker_hands_its_jobs_back(database, jobs, notes):
    closing = fast_jobs()
    gate = Gate(closing)
    await jobs.enqueue(Held(name="a"))
    async with closing.connect(database.url):
        running = asyncio.create_task(closing.worker().run())
        await gate.reached_by("a")
    await soon(running)
    assert await states(jobs) == [("waiting", 0)]


async def test_a_handler_may_stop_its_own_worker(jobs):
    worker = jobs.worker()

    @jobs.handler
    async def last(job: Note):
        await worker.stop()

    await jobs.enqueue(Note(text="a"))
    await soon(worker.run())
    assert await states(jobs) == [("completed", 1)]
