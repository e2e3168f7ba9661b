import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from asyncjobs import ConfigurationError, QueueStats
from tests.core.kit import Held, Note, finished, run_all, statements_of, working, write_note
from tests.features.kit import Doomed, fail, move_back
from tests.support.waiting import eventually, soon


async def test_an_empty_queue_has_nothing_to_show(jobs):
    assert (await jobs.stats(), await jobs.lanes(), await jobs.schedules()) == ({}, [], [])


async def test_stats_count_each_state_by_queue(jobs, gate):
    jobs.handler(write_note)
    jobs.handler(fail)
    await jobs.enqueue_many([Note(text="a"), Note(text="b"), Doomed(), Note(text="c").using(queue="mail")])
    await run_all(jobs)
    await jobs.cancel(await jobs.enqueue(Note(text="d")))
    await jobs.enqueue_many([Held(name="runs"), Note(text="later").using(delay=3600)])
    async with working(jobs):
        await gate.reached_by("runs")
        assert await jobs.stats() == {
            "default": QueueStats(waiting=1, running=1, completed=2, cancelled=1, dead=1),
            "mail": QueueStats(completed=1),
        }


async def test_stats_give_the_age_of_the_oldest_due_job(jobs):
    now = datetime.now(UTC)
    await jobs.enqueue_many([Doomed().using(at=now + timedelta(hours=hours), lane="a") for hours in (-1, -2, 5)])
    stats = (await jobs.stats())["default"]
    assert (stats.waiting, stats.due) == (3, 2)
    assert timedelta(hours=2) <= stats.oldest_due_age < timedelta(hours=2, minutes=5)


async def test_stats_follow_retries_deletions_and_the_purge(database, jobs, notes):
    jobs.handler(write_note)
    jobs.handler(fail)
    retried, deleted, kept, _ = await jobs.enqueue_many([Doomed(), Doomed(), Doomed(), Note(text="a")])
    await run_all(jobs)
    await jobs.retry(retried)
    await jobs.delete(deleted)
    stats = (await jobs.stats())["default"]
    assert (stats.waiting, stats.dead, stats.completed) == (1, 1, 1)

    await jobs.delete(retried)
    await move_back(database, "history", "finished_at", 30 * 86400)
    async with working(jobs):
        await eventually(lambda: is_all(jobs, [kept]))
    assert await jobs.stats() == {"default": QueueStats(dead=1)}


async def is_all(jobs, ids):
    return [record.id for record in await jobs.find()] == ids


async def test_activity_counts_what_ended_in_each_minute(connect, notes):
    jobs = await connect(max_attempts=3)
    jobs.handler(write_note)

    @jobs.handler
    async def always_fails(job: Held):
        raise ValueError

    ids = await jobs.enqueue_many([Note(text="a"), Note(text="b").using(queue="mail"), Held(name="x")])
    await jobs.cancel(await jobs.enqueue(Note(text="c")))
    async with working(jobs):
        await finished(jobs, *ids)

    def totals(minutes):
        return [sum(getattr(each, name) for each in minutes) for name in ("completed", "cancelled", "dead", "failed")]

    minutes = await jobs.activity(5)
    assert [each.minute - minutes[0].minute for each in minutes] == [timedelta(minutes=n) for n in range(5)]
    assert totals(minutes) == [2, 1, 1, 2]
    assert totals(await jobs.activity(queue="mail")) == [1, 0, 0, 0]


async def test_lanes_show_what_runs_and_what_waits_page_by_page(jobs, gate):
    running, _ = await jobs.enqueue_many([Held(name="1"), Held(name="2")], lane="a")
    alone = await jobs.enqueue(Held(name="3"), lane="c")
    later = await jobs.enqueue(Held(name="4"), lane="b", delay=3600)
    await jobs.enqueue(Held(name="no lane"))
    async with working(jobs):
        await gate.reached_by("1", "3")
        lanes = await jobs.lanes()
        assert [(lane.name, lane.waiting, lane.running_id, lane.running_kind) for lane in lanes] == [
            ("a", 1, running, "Held"),
            ("b", 1, None, None),
            ("c", 0, alone, "Held"),
        ]
        assert lanes[1].next_run_at == (await jobs.get(later)).run_at
        assert await jobs.lanes(limit=2) == lanes[:2]
        assert await jobs.lanes(limit=2, after="b") == lanes[2:]


@pytest.mark.parametrize(
    ("method", "name", "value"), [("activity", "minutes", 0), ("activity", "queue", " "), ("lanes", "limit", -1)]
)
async def test_a_bad_argument_is_refused_by_name(jobs, method, name, value):
    with pytest.raises(ConfigurationError, match=name):
        await getattr(jobs, method)(**{name: value})


async def test_a_thousand_waits_share_their_queries(connect, monkeypatch):
    waiter, host = await connect(), await connect()

    @host.handler
    async def echo(job: Note):
        return job.text

    ids = await host.enqueue_many([Note(text=str(n)) for n in range(1000)])
    statements = statements_of(waiter, monkeypatch)
    waits = asyncio.gather(*map(waiter.wait, ids))
    await eventually(lambda: len(statements) >= 5)
    async with working(host):
        records = await soon(waits)
    assert [record.result for record in records] == [str(n) for n in range(1000)]
    assert len(statements) < 250
