import asyncio
import time

import pytest

from asyncjobs import Context
from tests.core.kit import INSERT_NOTE, Gate, Held, Note, finished, run_all, working
from tests.support.logs import logged
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import fast_jobs
from tests.support.waiting import PATIENCE, eventually, never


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
