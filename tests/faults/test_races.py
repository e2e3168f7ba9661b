"""Workers that go for the same job or lane at the same moment."""

import asyncio
import contextvars
from datetime import UTC, datetime, timedelta

from tests.faults.app import Step, effects
from tests.faults.claiming import claim
from tests.support.marks import only_postgres
from tests.support.queues import reaches
from tests.support.waiting import eventually, never


async def test_a_job_that_completes_while_two_workers_reap_it_is_retried_at_most_once(database, jobs, app):
    names = [f"{n:03}" for n in range(100)]
    await jobs.enqueue_many(Step(name=name, gated=True).using(lane=name if int(name) % 2 else None) for name in names)
    owner, *reapers = await app(), await app(poll_interval=0.01), await app(poll_interval=0.01)
    long_ago = "to_timestamp(1)" if database.dialect == "postgres" else "1"
    lapse = f"UPDATE {database.table('jobs')} SET leased_until = {long_ago} WHERE attempts = 1 AND token IS NOT NULL"
    for reaper in reapers:
        reaper.gates.update(names)

    async with owner.working():
        await eventually(lambda: len(owner.started) == len(names))
        async with reapers[0].working(), reapers[1].working(), database.connect() as connection:
            for record in await jobs.find():
                await database.run(connection, f"{lapse} AND id = $1", record.id)
                owner.gates.add(record.payload["name"])
                await asyncio.sleep(0.003)
            await eventually(lambda: _all_completed(jobs, len(names)))

    assert await effects(database) == names
    assert {(record.attempts, len(record.errors)) for record in await jobs.find()} <= {(1, 0), (2, 1)}


async def _all_completed(jobs, count):
    return await jobs.count(state="completed") == count


@only_postgres
async def test_an_earlier_job_does_not_start_beside_a_claim_that_is_not_yet_committed(database, jobs, app):
    claimed = await jobs.enqueue(Step(name="claimed"), lane="L")
    rival = await app()
    worker = rival.working()

    async def add_an_earlier_job_and_work():
        await rival.jobs.enqueue(Step(name="earlier"), lane="L", at=datetime.now(UTC) - timedelta(hours=1))
        await worker.run()

    async with jobs.transaction():
        assert await claim(jobs, laned=True) == [claimed]
        working = asyncio.create_task(add_an_earlier_job_and_work(), context=contextvars.Context())
        await eventually(lambda: worker.healthy)
        await never(lambda: rival.started, during=0.5)

    await reaches(jobs, await jobs.enqueue(Step(name="elsewhere"), lane="M"), state="completed")
    assert rival.started == ["elsewhere"]
    await database.execute(f"DELETE FROM {database.table('jobs')} WHERE id = $1", claimed)
    await eventually(lambda: rival.started == ["elsewhere", "earlier"])
    await worker.stop()
    await working
