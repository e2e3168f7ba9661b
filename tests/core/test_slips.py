"""Slips that are easy to make, and must not go unnoticed or hang."""

import pytest

from asyncjobs import Context, Job, Jobs, testing
from tests.support.waiting import soon


class Write(Job, max_attempts=1):
    pass


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_an_execute_that_is_never_awaited_fails_the_attempt(database, jobs):
    await database.execute("CREATE TABLE notes (text text)")

    @jobs.handler
    async def write(job: Write, ctx: Context):
        ctx.db.add("INSERT INTO notes VALUES ('buffered')")
        ctx.db.execute("INSERT INTO notes VALUES ('forgotten')")

    async with jobs.worker():
        record = await soon(jobs.wait(await jobs.enqueue(Write())))
    assert record.state == "dead"
    assert "without awaiting" in record.error
    assert await database.fetchval("SELECT count(*) FROM notes") == 0


async def test_a_process_exits_although_it_never_left_its_connection(database, spawn):
    script = (
        "import asyncio, sys, asyncjobs\n"
        "connection = asyncjobs.Jobs().connect(sys.argv[1])\n"
        "asyncio.new_event_loop().run_until_complete(connection.__aenter__())\n"
    )
    assert await spawn("-c", script, database.url).wait() == 0


async def test_the_test_kit_gives_handlers_the_state_of_the_apps_own_worker():
    jobs, seen = Jobs(), []

    @jobs.handler
    async def write(job: Write, ctx: Context):
        seen.append(ctx.state)

    async with testing.fake(jobs) as queue, jobs.worker(state="from the lifespan"):
        await jobs.enqueue(Write())
        await queue.run()
    assert seen == ["from the lifespan"]
