import asyncio
from datetime import UTC, datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pytest

from asyncjobs import ConfigurationError, Context, JobNotFound, Jobs, acting_as, cron, current_principal, daily, every
from tests.core.kit import Note, Once, run_all, working, write_note
from tests.features.kit import ACME, move_back
from tests.support.logs import logged
from tests.support.marks import only_postgres
from tests.support.waiting import eventually

HOUR = timedelta(hours=1)
TICK = Note(text="tick")


@pytest.fixture
def host(connect, notes):
    """`await host(cadence)` is one more process that declares TICK."""

    async def host(cadence, **options):
        jobs = await connect()
        jobs.handler(write_note)
        jobs.schedule(TICK, cadence, **options)
        return jobs

    return host


@pytest.fixture
def elapse(database):
    return lambda hours: move_back(database, "schedules", "tick_at", hours * 3600)


async def next_run(jobs):
    """From now, to the nearest minute."""
    (schedule,) = await jobs.schedules()
    return timedelta(minutes=round((schedule.next_run_at - datetime.now(UTC)).total_seconds() / 60))


async def test_the_first_tick_comes_after_one_interval(host, notes):
    jobs = await host(every(hours=1))
    await run_all(jobs)
    (schedule,) = await jobs.schedules()
    assert (schedule.name, schedule.cadence, schedule.last_run_at) == ("Note", "every hour", None)
    assert (await next_run(jobs), await notes()) == (HOUR, [])


async def test_a_running_worker_keeps_ticking_without_polls(connect):
    jobs, numbers = await connect(poll_interval=3600), count()
    jobs.schedule(lambda: Note(text=str(next(numbers))), every(seconds=0.05), name="fresh")
    async with working(jobs):
        await eventually(lambda: jobs.find(after=2))
    assert [record.payload["text"] for record in await jobs.find(limit=3)] == ["0", "1", "2"]


@pytest.mark.parametrize("on_cadence", [True, False])
async def test_immediately_fires_once_however_many_restarts(host, notes, on_cadence):
    for _ in range(3):
        await run_all(await host(every(hours=1, immediately=on_cadence), immediately=not on_cadence))
    assert await notes() == ["tick"]


async def test_a_restart_neither_resets_the_interval_nor_lets_it_drift(host, notes, elapse):
    await run_all(await host(every(hours=1)))
    await elapse(0.75)
    await run_all(jobs := await host(every(hours=1)))
    assert (await notes(), await next_run(jobs)) == ([], HOUR / 4)
    await elapse(0.5)
    await run_all(jobs := await host(every(hours=1)))
    assert (await notes(), await next_run(jobs)) == (["tick"], HOUR * 3 / 4)
    assert abs((await jobs.schedules())[0].last_run_at - datetime.now(UTC)) < HOUR / 60


@pytest.mark.parametrize("cadence", [every(hours=1), daily("03:00"), cron("0 0 1 * *")], ids=str)
async def test_missed_ticks_collapse_into_one(host, notes, elapse, cadence):
    await run_all(await host(cadence))
    await elapse(24 * 100.3)
    for _ in range(2):
        await run_all(jobs := await host(cadence))
    (schedule,) = await jobs.schedules()
    assert await notes() == ["tick"]
    assert abs(schedule.next_run_at - cadence.next_after(schedule.last_run_at)) < HOUR / 60


async def test_a_changed_cadence_counts_from_the_last_tick(connect, host, notes, elapse):
    await run_all(await host(every(hours=5)))
    await elapse(2)
    await run_all(await host(every(hours=3)))
    onlooker = await connect()
    assert (await notes(), await next_run(onlooker)) == ([], HOUR)
    assert (await onlooker.schedules())[0].cadence == "every 3 hours"
    await run_all(await host(every(minutes=90)))
    assert (await notes(), await next_run(onlooker)) == (["tick"], HOUR)


async def test_a_schedule_removed_from_the_code_stops_firing(connect, host, elapse):
    await run_all(await host(every(hours=1)))
    await elapse(5)
    await run_all(jobs := await connect())
    assert await jobs.count() == 0


async def test_rival_workers_fire_each_tick_once_though_history_is_purged_at_once(connect, notes, elapse):
    hosts = [await connect(retention=0.001) for _ in range(3)]
    for jobs in hosts:
        jobs.handler(write_note)
        jobs.schedule(TICK, every(hours=1), immediately=True)
    for ticks in range(1, 6):
        await asyncio.gather(*map(run_all, hosts))
        assert len(await notes()) == ticks
        await elapse(1)


async def test_rivals_that_all_see_a_tick_as_due_write_one_job(connect):
    all_looked = asyncio.Barrier(3)

    async def make():
        await all_looked.wait()
        return TICK

    hosts = [await connect() for _ in range(3)]
    for jobs in hosts:
        jobs.schedule(make, every(hours=1), name="raced", immediately=True)
    await asyncio.gather(*map(run_all, hosts))
    assert await hosts[0].count() == 1


@only_postgres
async def test_a_tick_whose_job_cannot_be_written_is_not_lost(database, host, notes, caplog):
    jobs, table = await host(every(hours=1), immediately=True), database.table("jobs")
    await database.execute(f"ALTER TABLE {table} ADD CONSTRAINT refuse CHECK (false)")
    async with working(jobs):
        await eventually(lambda: logged(caplog, "schedule", "Note"))
        assert (await jobs.schedules())[0].last_run_at is None
        await database.execute(f"ALTER TABLE {table} DROP CONSTRAINT refuse")
        assert await eventually(notes) == ["tick"]


async def test_a_factory_that_raises_is_tried_again_and_holds_up_no_other_schedule(jobs, notes, caplog):
    jobs.handler(write_note)
    mended = []
    jobs.schedule(lambda: mended[0], every(hours=1), name="broken", immediately=True)
    jobs.schedule(TICK, every(hours=1), immediately=True)
    async with working(jobs):
        await eventually(notes)
        assert logged(caplog, "broken", "IndexError")
        mended.append(Note(text="mended"))
        await eventually(lambda: jobs.find(state="completed", after=1))
    assert await notes() == ["tick", "mended"]


async def test_ticks_take_enqueue_options(connect, elapse):
    jobs = await connect()
    jobs.schedule(TICK, every(hours=1), immediately=True, lane="sync", queue="slow", priority=3, unless_waiting=True)
    for _ in range(2):
        await run_all(jobs)
        assert await next_run(jobs) == HOUR
        await elapse(1)
    assert [(record.lane, record.queue, record.priority) for record in await jobs.find()] == [("sync", "slow", 3)]


async def test_a_schedule_declared_after_the_worker_started_fires(jobs):
    async with working(jobs):
        jobs.schedule(TICK, every(hours=1), immediately=True)
        assert await eventually(jobs.count) == 1


async def test_recurring_jobs_run_for_nobody(jobs):
    @jobs.handler
    async def whose(job: Once, ctx: Context):
        return [ctx.principal, current_principal()]

    with acting_as(ACME):
        jobs.schedule(Once(), every(hours=1), immediately=True)
        await jobs.run_schedule("Once")
        await run_all(jobs)
    assert [(record.tenant, record.result) for record in await jobs.find()] == [(None, [None, None])] * 2


async def test_run_schedule_enqueues_one_now_and_leaves_the_ticks(host):
    jobs = await host(every(hours=1), name="note", lane="a", unless_waiting=True)
    await run_all(jobs)
    before = await jobs.schedules()
    record = await jobs.get(await jobs.run_schedule(" note "))
    assert (record.kind, record.lane, await jobs.schedules()) == ("Note", "a", before)
    assert await jobs.run_schedule("note") is None
    with pytest.raises(JobNotFound, match=r"'nite'.*note"):
        await jobs.run_schedule("nite")


async def test_calendar_times_are_read_in_the_schedules_timezone_or_else_the_settings(connect):
    jobs = await connect(timezone="Asia/Tokyo")
    jobs.schedule(TICK, daily("09:00"), name="a")
    jobs.schedule(TICK, daily("09:00"), name="b", timezone="asia/kolkata")
    jobs.schedule(TICK, daily("09:00"), name="c", timezone=ZoneInfo("UTC"))
    await run_all(jobs)
    for reader in (jobs, await connect()):
        assert [(each.timezone, f"{each.next_run_at:%H:%M}") for each in await reader.schedules()] == [
            ("Asia/Tokyo", "00:00"),
            ("Asia/Kolkata", "03:30"),
            ("UTC", "09:00"),
        ]


async def test_no_tick_fires_once_the_worker_is_stopping(jobs):
    async with working(jobs) as worker:
        await worker.stop()
        jobs.schedule(TICK, every(hours=1), immediately=True)
        await worker.drain()
    assert await jobs.count() == 0


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda schedule: schedule(TICK), "needs a cadence"),
        (lambda schedule: schedule(TICK, "0 * * * *"), "needs a cadence"),
        (lambda schedule: schedule(TICK, every(seconds=0)), "needs an interval"),
        (lambda schedule: schedule(TICK, cron("0 0 30 2 *")), "0 0 30 2"),
        (lambda schedule: schedule(TICK, daily("25:00")), "25:00"),
        (lambda schedule: schedule(TICK, daily("03:00"), timezone="Europe/Budapst"), "Budapest"),
        (lambda schedule: schedule(TICK, every(hours=1), lain="a"), "lain"),
        (lambda schedule: schedule(TICK, every(hours=1), replace=True), "key"),
        (lambda schedule: schedule(lambda: TICK, every(hours=1), name="x", replace=True), "key"),
        (lambda schedule: schedule(lambda: TICK, every(hours=1)), "name"),
        (lambda schedule: schedule(lambda day: TICK, every(hours=1), name="x"), "argument"),
        (lambda schedule: schedule(Note, every(hours=1)), "Note"),
        (lambda schedule: schedule("Note", every(hours=1)), "a job or a function"),
        (lambda schedule: [schedule(Note(text=text), every(hours=1)) for text in "ab"], "two schedules.*Note"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused_when_declared(declare, cause):
    with pytest.raises(ConfigurationError, match=cause):
        declare(Jobs().schedule)
