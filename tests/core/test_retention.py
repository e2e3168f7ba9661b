import pytest

from asyncjobs import CancelJob, Job
from tests.core.kit import Undo, run_all, working
from tests.support.waiting import eventually, never

DAY = 86_400


class Ending(Job, max_attempts=1):
    state: str


async def end(job: Ending):
    if job.state == "cancelled":
        raise CancelJob("no")
    if job.state == "dead":
        raise Undo


async def make_history(database, jobs, states, *, days_old):
    ids = await jobs.enqueue_many([Ending(state=state) for state in states])
    await run_all(jobs)
    age = f"interval '{days_old} days'" if database.dialect == "postgres" else days_old * DAY
    await database.execute(
        f"UPDATE {database.table('history')} SET finished_at = finished_at - {age} WHERE id >= $1", ids[0]
    )
    return ids


async def test_only_old_completed_and_cancelled_jobs_are_purged(database, connect):
    keeper, jobs = await connect(retention=None), await connect()
    keeper.handler(end)
    states = ["completed", "cancelled", "dead"]
    *_, old_dead = await make_history(database, keeper, states, days_old=8)
    recent = await make_history(database, keeper, states, days_old=6)
    waiting = await jobs.enqueue(Ending(state="waiting"), delay=DAY)

    async def purged():
        return await jobs.count() <= 5

    async with working(jobs):
        await eventually(purged)
    assert [record.id for record in await jobs.find()] == [old_dead, *recent, waiting]


@pytest.mark.parametrize("retention", [None, 0])
async def test_without_a_retention_everything_is_kept(database, connect, retention):
    jobs = await connect(retention=retention)
    jobs.handler(end)
    [job_id] = await make_history(database, jobs, ["completed"], days_old=3650)

    async def gone():
        return await jobs.get(job_id) is None

    async with working(jobs):
        await never(gone, during=0.5)


async def test_a_short_retention_is_honoured_while_the_worker_runs_however_much_there_is(connect):
    jobs = await connect(retention=0.2)
    jobs.handler(end)

    async def empty():
        return await jobs.count() == 0

    async with working(jobs):
        await jobs.enqueue_many([Ending(state="completed")] * 6000)
        await eventually(empty)
