import asyncio
from datetime import timedelta

import pytest

from tests.core import second_process
from tests.core.kit import Gate, Held, Note, finished, working, write_note
from tests.support.queues import reaches
from tests.support.waiting import eventually, never, soon

# With this poll interval, only a wake-up can start a job before the test gives up.
NO_POLL = 3600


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
