import asyncio

import pytest

from asyncjobs import ConfigurationError, Context, Job, Snooze
from tests.core.kit import INSERT_NOTE, Note, finished, run, run_all, working, write_note
from tests.features.kit import swallow_cancellation


class Slow(Job, timeout=0.05, max_attempts=2):
    pass


async def test_a_timeout_cancels_the_handler_and_is_a_failed_attempt(jobs, notes):
    cancelled = []

    @jobs.handler
    async def slow(job: Slow, ctx: Context):
        ctx.db.add(INSERT_NOTE, "discarded")
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(ctx.attempt)

    record = await run(jobs, Slow())
    assert (record.state, cancelled, await notes()) == ("dead", [1, 2], [])
    assert [failure.error.partition(":")[0] for failure in record.errors] == ["TimeoutError"] * 2


@pytest.mark.parametrize("in_transaction", [False, True])
async def test_a_handler_that_swallows_its_timeout_commits_nothing(jobs, notes, in_transaction):
    @jobs.handler
    async def stubborn(job: Slow, ctx: Context):
        if in_transaction:
            await ctx.db.execute(INSERT_NOTE, "executed")
        return await swallow_cancellation(ctx)

    record = await run(jobs, Slow())
    assert (record.state, record.result, await notes(), await jobs.count()) == ("dead", None, [], 1)
    assert "timeout" in record.error


async def test_a_handler_cannot_save_or_snooze_its_way_out_of_a_timeout(connect, notes):
    jobs = await connect(save_outside_transaction="ignore")

    @jobs.handler
    async def stubborn(job: Slow, ctx: Context):
        await swallow_cancellation(ctx)
        if ctx.attempt == 1:
            raise Snooze(3600)
        await ctx.db.save()

    record = await run(jobs, Slow())
    assert (record.state, len(record.errors), await notes()) == ("dead", 2, [])


async def test_a_timeout_interrupts_a_long_query_and_the_worker_goes_on(database, jobs, notes):
    jobs.handler(write_note)
    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

    @jobs.handler
    async def slow(job: Slow, ctx: Context):
        if ctx.attempt == 2:
            await ctx.db.begin()
        await ctx.db.fetchval(endless if database.dialect == "sqlite" else "SELECT pg_sleep(100)")

    ids = await jobs.enqueue_many([Slow(), Note(text="after").using(delay=0.3)])
    async with working(jobs):
        assert [record.state for record in await finished(jobs, *ids)] == ["dead", "completed"]


async def test_the_time_spent_waiting_does_not_count(jobs):
    @jobs.handler
    async def quick(job: Slow):
        return "in time"

    await jobs.enqueue(Slow())
    await asyncio.sleep(0.1)
    await run_all(jobs)
    assert [(record.result, record.errors) for record in await jobs.find()] == [("in time", ())]


@pytest.mark.parametrize("timeout", [0, -1, "soon", float("nan")])
def test_a_bad_timeout_is_refused_with_its_type(timeout):
    with pytest.raises(ConfigurationError, match=r"Bad.*timeout"):

        class Bad(Job, timeout=timeout):
            pass
