"""The app's tables change while a worker runs."""

from asyncjobs import Context, Job
from tests.support.waiting import soon


class Read(Job, max_attempts=1):
    pass


async def test_a_new_column_costs_a_job_that_reads_the_table_no_attempt(database, connect):
    jobs = await connect(pool_size=1)
    await database.execute("CREATE TABLE orders (id integer)")

    @jobs.handler
    async def read(job: Read, ctx: Context):
        await ctx.db.fetch("SELECT * FROM orders")

    async with jobs.worker():
        await soon(jobs.wait(await jobs.enqueue(Read())))
        await database.execute("ALTER TABLE orders ADD COLUMN note text")
        record = await soon(jobs.wait(await jobs.enqueue(Read())))

    assert (record.state, record.errors) == ("completed", ())
