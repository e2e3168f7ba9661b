"""A `save()` that fails after its statements have run."""

from asyncjobs import Context, Job
from tests.faults.app import INSERT_EFFECT, effects
from tests.support.waiting import soon


class Save(Job, max_attempts=1):
    pass


async def test_a_job_does_not_complete_without_the_buffer_that_a_failed_commit_lost(database, jobs):
    await database.execute(
        "CREATE TABLE nodes (id integer PRIMARY KEY, parent integer REFERENCES nodes DEFERRABLE INITIALLY DEFERRED)"
    )
    caught = []

    @jobs.handler
    async def save(job: Save, ctx: Context):
        ctx.db.add(INSERT_EFFECT, "buffered", "here")
        ctx.db.add("INSERT INTO nodes VALUES (1, 2)")
        try:
            await ctx.db.save()
        except Exception as error:
            caught.append(error)

    async with jobs.worker():
        record = await soon(jobs.wait(await jobs.enqueue(Save())))

    assert (len(caught), record.state, await effects(database)) == (1, "dead", [])
