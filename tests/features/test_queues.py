import asyncio

import pytest

from asyncjobs import ConfigurationError, Job, QueueStats
from tests.core.kit import Held, Note, finished, run_all, working, write_note
from tests.features import second_process
from tests.support.waiting import never, soon


class Urgent(Job, queue="mail", priority=5):
    pass


@pytest.fixture(autouse=True)
def _handled(jobs, notes):
    jobs.handler(write_note)


def note(text, **options):
    return Note(text=text).using(**options)


async def test_an_enqueue_overrides_its_types_queue_and_priority(jobs):
    await jobs.enqueue_many([Note(text="a"), Urgent(), Urgent().using(queue=" bulk ", priority=0)])
    assert [(job.queue, job.priority) for job in await jobs.find()] == [("default", 0), ("mail", 5), ("bulk", 0)]


async def test_a_worker_takes_only_its_queues(jobs, notes):
    await jobs.enqueue_many(note(queue, queue=queue, lane=lane and queue) for queue in "abc" for lane in (None, True))
    await run_all(jobs, queues=["a", "c"])
    assert sorted(await notes()) == ["a", "a", "c", "c"]


async def test_higher_priorities_start_first_across_queues_and_then_the_oldest(jobs, notes):
    priorities = {"a": 0, "b": -10, "c": 10, "d": 0, "e": 1, "f": -1, "g": 10}
    await jobs.enqueue_many(note(text, priority=p, queue=f"q{ord(text) % 2}") for text, p in priorities.items())
    await jobs.enqueue(Note(text="not due"), priority=10, delay=3600)
    await run_all(jobs, concurrency=1)
    assert await notes() == list("cgeadfb")


async def test_priority_orders_lanes_but_never_the_jobs_of_one(jobs, notes):
    await jobs.enqueue_many(
        [
            note("a1", lane="a"),
            note("a2", lane="a", priority=10),
            note("b1", lane="b", priority=5),
            note("c1", lane="c"),
        ]
    )
    await run_all(jobs, lane_concurrency=1)
    assert await notes() == ["b1", "a1", "a2", "c1"]


@pytest.mark.parametrize("options", [{"priority": 11}, {"priority": -11}, {"priority": True}, {"queue": ""}])
async def test_a_bad_queue_or_priority_is_refused_by_name(jobs, options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        await jobs.enqueue(Urgent(), **options)


async def test_a_pause_is_durable_and_stops_only_its_queue(connect, jobs, notes):
    operator = await connect()
    assert [await operator.pause("mail"), await operator.pause(" mail ")] == [True, False]
    assert await jobs.stats() == {"mail": QueueStats(paused=True)}
    await jobs.enqueue_many([note("mail", queue="mail"), note("mail", queue="mail", lane="a"), note("other")])
    await run_all(jobs)
    assert await notes() == ["other"]
    assert [await operator.resume("mail"), await operator.resume("mail")] == [True, False]
    await run_all(jobs)
    assert await notes() == ["other", "mail", "mail"]


@pytest.mark.parametrize("notify", [True, False])
async def test_pause_and_resume_reach_a_worker_in_another_process(database, jobs, notes, spawn, notify):
    await second_process.start(spawn, database, notify=notify)
    await jobs.pause("default")
    ids = await jobs.enqueue_many([note("plain"), note("laned", lane="a")])
    await never(notes)
    await jobs.resume("default")
    await finished(jobs, *ids)


async def test_a_pause_lets_running_jobs_finish(jobs, gate, notes):
    first, _ = await jobs.enqueue_many([Held(name="running"), Note(text="behind")], lane="a")
    async with working(jobs) as worker:
        await gate.reached_by("running")
        await jobs.pause("default")
        gate.open("running")
        await soon(asyncio.gather(jobs.wait(first), worker.drain()))
    assert await notes() == ["running"]


async def test_a_paused_head_holds_its_lane_for_other_queues(jobs, notes):
    await jobs.pause("mail")
    await jobs.enqueue_many([note("head", queue="mail"), note("behind")], lane="a")
    await run_all(jobs)
    assert await notes() == []
    await jobs.resume("mail")
    await run_all(jobs)
    assert await notes() == ["head", "behind"]
