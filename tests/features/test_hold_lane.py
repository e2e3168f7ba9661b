import pytest

from asyncjobs import Context, Job, Retry, Snooze
from tests.core.kit import INSERT_NOTE, Note, finished, run_all, working, write_note
from tests.features.kit import expire
from tests.support.waiting import eventually


class Command(Job, hold_lane=True, lane="device", max_attempts=3):
    name: str


@pytest.fixture
async def head(jobs, notes):
    """The id of a job that has failed its first attempt and holds its lane, with a note behind it."""
    jobs.handler(write_note)

    @jobs.handler
    async def unreachable(job: Command):
        raise Retry(3600)

    head = await jobs.enqueue(Command(name="head"), expires=7200)
    await jobs.enqueue(Note(text="behind"), lane="device")
    await run_all(jobs)
    assert ((await jobs.get(head)).attempts, await notes()) == (1, [])
    return head


async def test_nothing_overtakes_a_job_that_fails_or_snoozes(jobs, notes):
    troubles = {"a": [ValueError(), Snooze(0.02), Retry(0.02)], "b": [], "c": [Snooze(0)], "d": []}

    @jobs.handler
    async def flaky(job: Command, ctx: Context):
        if troubles[job.name]:
            raise troubles[job.name].pop()
        ctx.db.add(INSERT_NOTE, job.name)

    ids = await jobs.enqueue_many(Command(name=name) for name in troubles)
    async with working(jobs):
        await finished(jobs, *ids)
    assert await notes() == ["a", "b", "c", "d"]


async def test_a_held_lane_holds_later_jobs_too_but_no_other_lane(jobs, head, notes):
    await jobs.enqueue_many([Note(text="later").using(lane="device"), Note(text="other").using(lane="other")])
    await jobs.retry(head)
    await run_all(jobs)
    assert ((await jobs.get(head)).attempts, await notes()) == (2, ["other"])


@pytest.mark.parametrize("ending", ["dies", "expires", "cancel", "delete"])
async def test_a_held_lane_moves_on_when_its_head_is_gone(database, jobs, head, notes, ending):
    async with working(jobs) as worker:
        if ending == "dies":
            for _ in range(2):
                await jobs.retry(head)
                await worker.drain()
        elif ending == "expires":
            await expire(database)
        else:
            assert await getattr(jobs, ending)(head)
        assert await eventually(notes) == ["behind"]
