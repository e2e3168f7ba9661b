import asyncio
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from asyncjobs import Context, Job, Principal, acting_as
from tests.core import second_process
from tests.core.kit import INSERT_NOTE, Held, Note, Undo, finished, lose_lease, run, run_all, working, write_note
from tests.core.second_process import Step
from tests.support.marks import only_postgres
from tests.support.waiting import eventually, never


def notes_named(*texts):
    return [Note(text=text) for text in texts]


async def test_lanes_are_exclusive_and_ordered_across_processes(database, jobs, spawn):
    lanes = list("abcdef")
    await database.execute("CREATE TABLE counters (lane text PRIMARY KEY, count integer)")
    for lane in lanes:
        await database.execute("INSERT INTO counters VALUES ($1, 0)", lane)
    for worker in [second_process.start(spawn, second_process.worker, database) for _ in range(2)]:
        await worker.says("ready")

    ids = await jobs.enqueue_many([Step(lane=lane).using(lane=lane) for _ in range(30) for lane in lanes])
    records = await finished(jobs, *ids)

    for lane in lanes:
        runs = [record.result for record in records if record.lane == lane]
        assert [run["saw"] for run in runs] == list(range(30))
        assert all(earlier["ended"] <= later["began"] for earlier, later in pairwise(runs))
    assert len({record.result["pid"] for record in records}) == 2


async def test_a_lane_spans_queues_tenants_and_kinds(jobs, gate, notes):
    jobs.handler(write_note)
    await jobs.enqueue(Held(name="first"), lane="x")
    await jobs.enqueue(Note(text="other queue"), lane="x", queue="other")
    with acting_as(Principal(user_id="u7", tenant="acme")):
        last = await jobs.enqueue(Note(text="other tenant"), lane="x")
    async with working(jobs):
        await gate.reached_by("first")
        await never(notes)
        gate.open("first")
        await finished(jobs, last)
    assert await notes() == ["first", "other queue", "other tenant"]


async def test_a_lane_goes_by_due_time_then_id_whatever_the_priority(jobs, notes):
    jobs.handler(write_note)
    now = datetime.now(UTC)
    for text, minutes_ago, priority in [("4", 1, 10), ("2", 5, 0), ("3", 5, 5), ("1", 9, -10)]:
        await jobs.enqueue(Note(text=text), lane="x", at=now - timedelta(minutes=minutes_ago), priority=priority)
    await run_all(jobs)
    assert await notes() == ["1", "2", "3", "4"]


async def test_an_earlier_job_does_not_start_beside_a_running_one(jobs, gate):
    await jobs.enqueue(Held(name="running"), lane="x")
    async with working(jobs):
        await gate.reached_by("running")
        await jobs.enqueue(Held(name="earlier"), lane="x", at=datetime(2000, 1, 1, tzinfo=UTC))
        await never(lambda: "earlier" in gate.started)
        gate.open("running")
        await gate.reached_by("earlier")


async def test_a_job_that_is_not_due_does_not_hold_its_lane(jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue(Note(text="later"), lane="x", delay=3600)
    await run_all(jobs)
    await run(jobs, Note(text="now"), lane="x")
    assert await notes() == ["now"]


async def test_a_delayed_job_wakes_its_idle_lane(jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue(Note(text="now"), lane="x")
    await run(jobs, Note(text="later"), lane="x", delay=0.2)
    assert await notes() == ["now", "later"]


async def test_a_retry_goes_by_its_new_due_time(jobs, notes):
    @jobs.handler
    async def stumble(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, job.text)
        if (job.text, ctx.attempt) == ("a", 1):
            raise Undo

    ids = await jobs.enqueue_many(notes_named("a", "b", "c"), lane="x")
    async with working(jobs):
        await finished(jobs, *ids)
    assert await notes() == ["b", "c", "a"]


async def test_neither_a_dead_job_nor_one_that_awaits_a_retry_holds_its_lane(connect, notes):
    jobs = await connect(base_retry_delay=3600, max_retry_delay=3600)

    class Failing(Job):
        pass

    class Dying(Job, max_attempts=1):
        pass

    @jobs.handler
    async def fail(job: Failing):
        raise Undo

    @jobs.handler
    async def die(job: Dying):
        raise Undo

    jobs.handler(write_note)
    await jobs.enqueue_many([Failing(), Dying(), Note(text="a")], lane="x")
    await run_all(jobs)
    assert [record.state for record in await jobs.find()] == ["waiting", "dead", "completed"]


async def test_a_handed_back_job_keeps_its_place(jobs, gate, notes):
    await jobs.enqueue_many([Held(name="first"), Held(name="second")], lane="x")
    async with working(jobs):
        await gate.reached_by("first")
    gate.open("first", "second")
    await run_all(jobs)
    assert await notes() == ["first", "second"]


async def test_a_job_recovered_from_a_lost_lease_keeps_its_place(database, connect, notes):
    jobs = await connect(lease=2, base_retry_delay=0.3, max_retry_delay=0.3)
    jobs.handler(write_note)
    first, second = await jobs.enqueue_many(notes_named("first", "second"), lane="x")
    await lose_lease(database, first)
    async with working(jobs):
        await finished(jobs, first, second)
    assert await notes() == ["first", "second"]


async def test_a_paused_head_holds_its_lane(jobs, notes):
    jobs.handler(write_note)
    await jobs.pause("slow")
    await jobs.enqueue_many([Note(text="head").using(queue="slow"), Note(text="next")], lane="x")
    await run_all(jobs)
    assert await notes() == []
    await jobs.resume("slow")
    await run_all(jobs)
    assert await notes() == ["head", "next"]


async def test_a_head_that_no_worker_can_run_holds_its_lane_until_it_is_deleted_by_hand(database, jobs, notes):
    jobs.handler(write_note)
    head, behind = await jobs.enqueue_many([Held(name="no handler"), Note(text="behind")], lane="x")
    async with working(jobs):
        await never(notes)
        await database.execute(f"DELETE FROM {database.table('jobs')} WHERE id = $1", head)
        await finished(jobs, behind)


async def test_a_head_moved_by_hand_frees_its_lane_and_runs_in_its_new_one(database, jobs, gate):
    head, _ = await jobs.enqueue_many([Held(name="head"), Held(name="behind")], lane="x")
    await run_all(jobs, queues=["another"])
    await database.execute(f"UPDATE {database.table('jobs')} SET lane = 'y' WHERE id = $1", head)
    async with working(jobs):
        await gate.reached_by("head", "behind")


async def test_a_job_committed_after_its_lane_emptied_starts(database, jobs, gate):
    first = await jobs.enqueue(Held(name="first"), lane="x")
    async with working(jobs):
        await gate.reached_by("first")
        async with database.transaction() as connection:
            await jobs.enqueue(Held(name="second"), lane="x", connection=connection)
            gate.open("first")
            # SQLite has one writer, so there the completion follows the commit.
            if database.dialect == "postgres":
                await finished(jobs, first)
        await gate.reached_by("second")


@only_postgres
async def test_a_head_that_someone_has_locked_starts_when_they_let_go(database, jobs, notes):
    jobs.handler(write_note)
    ids = await jobs.enqueue_many(notes_named("head", "behind"), lane="x")
    async with database.connect() as connection:
        await connection.execute(f"BEGIN; SELECT FROM asyncjobs.jobs WHERE id = {ids[0]} FOR UPDATE")
        async with working(jobs):
            await finished(jobs, await jobs.enqueue(Note(text="elsewhere"), lane="y"))
            await connection.execute("COMMIT")
            await finished(jobs, *ids)
    assert await notes() == ["elsewhere", "head", "behind"]


async def test_a_lane_waits_only_behind_itself(jobs, gate, notes):
    jobs.handler(write_note)
    await jobs.enqueue_many([Held(name="stuck")] * 500, lane="stuck")
    async with working(jobs, lane_concurrency=2):
        await gate.reached_by("stuck")
        await finished(jobs, *await jobs.enqueue_many(notes_named("a", "b"), lane="free"))
    assert gate.started == ["stuck"]


async def test_lanes_take_turns_however_long_their_backlog(jobs, notes):
    jobs.handler(write_note)
    for lane, backlog in (("hot", 30), ("b", 5), ("c", 5)):
        await jobs.enqueue_many([Note(text=lane)] * backlog, lane=lane)
    await run_all(jobs, lane_concurrency=1)
    order = await notes()
    assert [sorted(order[turn : turn + 3]) for turn in range(0, 15, 3)] == [["b", "c", "hot"]] * 5


async def test_a_new_lane_gets_its_turn_in_the_next_round(jobs, gate):
    await jobs.enqueue_many([Held(name=f"hot {n}") for n in range(100)], lane="hot")
    async with working(jobs, lane_concurrency=1):
        await gate.reached_by("hot 0")
        await jobs.enqueue(Held(name="quiet"), lane="quiet")
        gate.open("hot 0", "hot 1")
        await gate.reached_by("quiet")


async def test_plain_jobs_and_lanes_have_slots_of_their_own(jobs, gate):
    await jobs.enqueue_many([Held(name="plain")] * 10)
    await jobs.enqueue_many([Held(name="laned").using(lane=lane) for lane in range(10)])
    async with working(jobs, concurrency=2, lane_concurrency=3):
        await eventually(lambda: len(gate.started) >= 5)
        await never(lambda: len(gate.started) > 5)
        assert sorted(gate.started) == ["laned"] * 3 + ["plain"] * 2
        assert await jobs.count(state="running") == 5


async def test_no_lane_is_stranded_when_enqueues_race_completions(connect, notes):
    producer, first, second = await connect(), await connect(), await connect()
    for jobs in (first, second):
        jobs.handler(write_note)

    async def feed(lane):
        for turn in range(25):
            last = await producer.enqueue(Note(text=f"{lane} {turn:02}"), lane=lane)
            await asyncio.sleep(turn % 5 / 1000)
        await finished(producer, last)

    async with working(first), working(second):
        await asyncio.gather(*map(feed, "abcd"))
    written = await notes()
    assert len(written) == 100
    assert sorted(written, key=lambda text: text[0]) == sorted(written)


async def test_an_empty_lane_leaves_nothing_behind(database, jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue_many([Note(text="a").using(lane=lane % 10) for lane in range(30)])
    await run_all(jobs)
    for table in ("jobs", "hints"):
        assert await database.fetchval(f"SELECT count(*) FROM {database.table(table)}") == 0
