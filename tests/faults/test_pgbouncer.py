"""Behind a pooler in transaction mode, where each transaction may meet another server connection."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest

from asyncjobs import Context, Job, every
from tests.faults.app import CREATE_EFFECTS, INSERT_EFFECT, App, Step, effects
from tests.faults.pgbouncer import pgbouncer
from tests.support.logs import logged
from tests.support.queues import fast_jobs
from tests.support.waiting import PATIENCE, eventually


class Reader(Job):
    n: int


@pytest.mark.parametrize("way_in", ["url", "the app's pool"])
async def test_migrations_and_every_kind_of_job_run_with_no_statement_error(postgres, caplog, way_in):
    await postgres.execute(CREATE_EFFECTS)
    here = App(jobs := fast_jobs(lease=6))
    jobs.schedule(Step(name="tick"), every(seconds=0.1))

    @jobs.handler
    async def read(job: Reader, ctx: Context):
        ctx.report(1, 2)
        ctx.db.add(INSERT_EFFECT, await ctx.db.fetchval("SELECT 'read ' || $1::int", job.n), "here", expect=1)

    async def produce(n):
        async with jobs.transaction():
            inside = await jobs.enqueue(Step(name=f"begun {n}", in_transaction=True), lane=n % 3)
        return [inside, await jobs.enqueue(Reader(n=n), unless_waiting=True)]

    async with pgbouncer(postgres.url) as url, AsyncExitStack() as stack:
        if way_in != "url":
            url = await stack.enter_async_context(asyncpg.create_pool(url, min_size=1, statement_cache_size=0))
        async with jobs.connect(url), jobs.worker():
            ids = [id for pair in await asyncio.gather(*map(produce, range(30))) for id in pair]
            records = await asyncio.gather(*(jobs.wait(id, timeout=PATIENCE) for id in ids))
            await eventually(lambda: "tick" in here.started)
            assert (await jobs.stats())["default"].completed >= len(ids)
            assert len(await jobs.find(kind="Reader")) == 30

    assert {(record.state, record.attempts) for record in records} == {("completed", 1)}
    done = [name for name in await effects(postgres) if name != "tick"]
    assert done == sorted(f"{what} {n}" for what in ("begun", "read") for n in range(30))
    assert not [message for message in logged(caplog) if "event loop" not in message]
