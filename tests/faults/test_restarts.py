"""PostgreSQL stops, or crashes, and comes back."""

import asyncio
import itertools
from contextlib import AsyncExitStack, suppress

import asyncpg
import pytest

from asyncjobs import every
from benchmarks.chaos.bank import OUTAGES
from benchmarks.postgres import ThrowawayPostgres
from tests.faults.app import Step, effects
from tests.support.databases import empty_postgres
from tests.support.queues import reaches
from tests.support.waiting import eventually, soon


@pytest.fixture(scope="module")
def server():
    with ThrowawayPostgres({"fsync": "off"}) as server:
        yield server


@pytest.fixture
def database(server):
    with empty_postgres(server.url) as database:
        yield database
        server.start()


@pytest.fixture(params=["url", "the app's pool"])
async def way_in(request, database):
    async with AsyncExitStack() as stack:
        if request.param == "url":
            yield database.url
        else:
            pool = await asyncpg.create_pool(database.url, min_size=1, max_size=5)
            stack.callback(pool.terminate)
            yield pool
            # Every connection is back in the pool, or this would wait for it.
            await soon(pool.close())


async def test_restarts_under_load_lose_nothing_and_double_nothing(server, database, way_in, jobs, app):
    here = await app(way_in, lease=3)
    here.jobs.schedule(Step(name="tick"), every(seconds=0.1))
    acknowledged, numbers = [], itertools.count()

    async def produce():
        for n in numbers:
            with suppress(*OUTAGES):
                step = Step(name=str(n), in_transaction=n % 7 == 0, seconds=0.02)
                await here.jobs.enqueue(step, lane=n % 20 if n % 2 else None)
                acknowledged.append(step.name)
            await asyncio.sleep(0.01)

    async def gets_going():
        jobs_so_far, ticks = len(here.started), here.started.count("tick")
        await eventually(lambda: len(here.started) > jobs_so_far + 40 and here.started.count("tick") > ticks + 1)

    async with here.working() as worker:
        producers = [asyncio.create_task(produce()) for _ in range(3)]
        await gets_going()
        for end in (server.stop, server.crash):
            await asyncio.to_thread(end)
            await eventually(lambda: not worker.healthy)
            await asyncio.to_thread(server.start)
            await gets_going()
        for producer in producers:
            producer.cancel()
        await asyncio.wait(producers)

        async def all_done():
            return set(acknowledged) <= set(await effects(database))

        await eventually(all_done)
        assert worker.healthy
    done = [name for name in await effects(database) if name != "tick"]
    assert len(done) == len(set(done))


async def test_wake_ups_resume_after_a_restart(server, way_in, jobs, app):
    here = await app(way_in, poll_interval=600)
    async with here.working() as worker:
        await asyncio.to_thread(server.stop)
        await eventually(lambda: not worker.healthy)
        await asyncio.to_thread(server.start)
        await eventually(lambda: worker.healthy)
        for name in ("first", "second"):
            await reaches(jobs, await jobs.enqueue(Step(name=name)), state="completed")


async def test_a_job_that_runs_through_a_restart_completes_in_its_first_attempt(server, database, way_in, jobs, app):
    here = await app(way_in)
    job_id = await jobs.enqueue(Step(name="long", gated=True))
    async with here.working():
        await eventually(lambda: here.started)
        waiting = asyncio.create_task(here.jobs.wait(job_id))
        await asyncio.to_thread(server.crash)
        here.gates.add("long")
        await asyncio.to_thread(server.start)
        record = await soon(waiting)
    assert (record.state, record.attempts) == ("completed", 1)
    assert await effects(database) == ["long"]
