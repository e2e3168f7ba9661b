"""The library's own connections, while the app has them or has just had them."""

import asyncio

from asyncjobs import Context, Job
from tests.faults.app import Step
from tests.support.marks import only_postgres
from tests.support.queues import fast_jobs, reaches
from tests.support.waiting import eventually, never, soon


class Read(Job, max_attempts=1):
    pass


async def test_an_enqueue_on_a_transactions_raw_connection_wakes_the_worker(app):
    here = await app(poll_interval=3600)
    async with here.working():
        await never(lambda: here.started)  # the first claims are over
        async with here.jobs.transaction() as transaction:
            await here.jobs.enqueue(Step(name="raw"), connection=transaction.connection)
        await eventually(lambda: here.started)


async def test_a_read_inside_a_handlers_separate_transaction_needs_no_second_connection(jobs, connect):
    small = await connect(pool_size=1)

    @small.handler
    async def read(job: Read, ctx: Context):
        async with small.transaction():
            return await ctx.db.fetchval("SELECT 7")

    async with small.worker(shutdown_grace=0):
        await reaches(jobs, await jobs.enqueue(Read()), state="completed", result=7)


@only_postgres
async def test_a_read_leaves_no_advisory_lock_on_a_pooled_connection(database, jobs):
    @jobs.handler
    async def read(job: Read, ctx: Context):
        return await ctx.db.fetchval("SELECT pg_try_advisory_lock(7)")

    async with jobs.worker():
        await soon(jobs.wait(await jobs.enqueue(Read())))
    assert await database.fetchval("SELECT pg_try_advisory_lock(7)")


async def test_enqueues_under_way_are_written_before_the_connection_closes(database, jobs):
    async with fast_jobs().connect(database.url) as closing:
        enqueues = [asyncio.create_task(closing.enqueue(Step(name="last"))) for _ in range(3)]
        await asyncio.sleep(0)

    assert await soon(asyncio.gather(*enqueues, return_exceptions=True)) == [record.id for record in await jobs.find()]
