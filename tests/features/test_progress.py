import asyncio
import time

import pytest

from asyncjobs import Context, Progress, Retry
from tests.core.kit import INSERT_NOTE, Note, Once, attempt, complete, run_all, statements_of, working
from tests.support.queues import reaches
from tests.support.waiting import eventually, soon


async def test_progress_is_visible_elsewhere_while_the_job_runs_and_kept_when_it_ends(connect):
    jobs, onlooker = await connect(), await connect()

    async def body(ctx):
        for report in [(0, 3, "starting"), (1.5, None, None)]:
            ctx.report(*report)
            await reaches(onlooker, ctx.id, state="running", progress=Progress(*report))
        ctx.report(3, 3, "done\x00")

    assert (await complete(jobs, body)).progress == Progress(3, 3, "done\\x00")


async def test_a_new_attempt_starts_without_the_last_ones_progress(jobs):
    @jobs.handler
    async def half(job: Note, ctx: Context):
        ctx.report(1, 2)
        await reaches(jobs, ctx.id, progress=(1, 2, None))
        raise Retry(3600)

    await jobs.enqueue(Note(text="a"))
    await run_all(jobs)
    assert [(record.attempts, record.progress) for record in await jobs.find()] == [(1, None)]


async def test_progress_never_waits_on_the_jobs_own_transaction(database, jobs, notes):
    async def body(ctx):
        for done in range(3):
            await ctx.db.execute(INSERT_NOTE, str(done))
            ctx.report(done, 3)
            await asyncio.sleep(0.02)
        if database.dialect == "postgres":  # SQLite has one writer, so there it shows after the commit
            await eventually(lambda: published(database, ctx.id))

    record = await complete(jobs, body)
    assert (record.progress, await notes()) == ((2, 3, None), ["0", "1", "2"])


def published(database, job_id):
    return database.fetchval(f"SELECT progress FROM {database.table('jobs')} WHERE id = $1", job_id)


async def test_progress_from_a_thousand_jobs_costs_a_few_writes_a_second(jobs, monkeypatch):
    finish = asyncio.Event()

    @jobs.handler
    async def chatty(job: Once, ctx: Context):
        for done in range(1, 21):
            ctx.report(done, 20)
            await asyncio.sleep(0.02)
        await finish.wait()

    async def all_are_published():
        return all(record.progress == (20, 20, None) for record in await jobs.find(limit=1000))

    await jobs.enqueue_many([Once()] * 1000)
    statements, started = statements_of(jobs, monkeypatch), time.monotonic()
    async with working(jobs, concurrency=1000) as worker:
        await eventually(all_are_published)
        assert 1 <= statements.count("renew") <= 2 + 5 * (time.monotonic() - started)
        finish.set()
        await soon(worker.drain())


@pytest.mark.parametrize("report", [("1", 2), (1, float("inf")), (float("nan"),), (None,), (1, "")])
async def test_progress_that_is_not_a_number_is_refused(jobs, report):
    async def body(ctx):
        ctx.report(*report)

    assert "must be finite numbers" in (await attempt(jobs, body)).error
