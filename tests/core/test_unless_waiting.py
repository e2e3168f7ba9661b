import asyncio
import re
from contextlib import suppress

import pytest

from asyncjobs import Context, Job, Principal, acting_as
from tests.core import second_process
from tests.core.kit import (
    COUNT_NOTES,
    INSERT_NOTE,
    Held,
    Note,
    Undo,
    complete,
    finished,
    lose_lease,
    run,
    run_all,
    working,
    write_note,
)
from tests.core.second_process import Tagged
from tests.support.marks import only_postgres
from tests.support.queues import reaches
from tests.support.waiting import eventually, never, soon

A, B = Note(text="a"), Note(text="b")


def once(jobs, job, **options):
    return jobs.enqueue(job, unless_waiting=True, **options)


async def test_the_same_work_waits_once_whatever_its_due_time_or_user(jobs):
    first = await once(jobs, A, delay=3600)
    assert await once(jobs, A) is None
    with acting_as(Principal(user_id="u7")):
        assert await once(jobs, A) is None
    assert [record.id for record in await jobs.find()] == [first]


async def test_another_payload_kind_lane_or_tenant_is_other_work(jobs):
    class Memo(Job):
        text: str

    ids = [await once(jobs, job) for job in (A, B, Memo(text="a"))]
    ids += [await once(jobs, A, lane=lane) for lane in ("x", "y")]
    for tenant in ("x", "y"):
        with acting_as(Principal(user_id="u7", tenant=tenant)):
            ids.append(await once(jobs, A))
    assert None not in ids


async def test_a_lane_is_the_same_as_number_or_text(jobs):
    await once(jobs, A, lane=7)
    assert await once(jobs, A, lane="7") is None


async def test_the_order_of_keys_and_members_does_not_count_but_that_of_a_list_does(jobs):
    class Listed(Job):
        items: list[int]

    await once(jobs, Tagged(number=1, tags={"x", "y"}, weights={"x": 1, "y": 2}))
    assert await once(jobs, Tagged(number=1, tags={"y", "x"}, weights={"y": 2, "x": 1})) is None
    await once(jobs, Listed(items=[1, 2]))
    assert await once(jobs, Listed(items=[2, 1])) is not None


async def test_racing_hosts_leave_one_row_whatever_their_hash_order(database, jobs, spawn):
    hosts = [
        second_process.start(spawn, second_process.producer, database, env={"PYTHONHASHSEED": seed}) for seed in "123"
    ]
    for host in hosts:
        await host.says("ready")
    await jobs.enqueue(Note(text="go"))
    assert [await host.wait() for host in hosts] == [0, 0, 0]
    assert [record.payload["number"] for record in await jobs.find(kind="Tagged")] == list(range(30))
    assert sorted(int(n) for host in hosts for n in re.findall(r"wrote (\d+)", host.log)) == list(range(30))


async def test_of_many_concurrent_callers_one_gets_an_id(jobs):
    answers = await asyncio.gather(*(once(jobs, A) for _ in range(30)))
    assert answers.count(None) == 29
    assert await jobs.count() == 1


async def test_batches_that_race_in_opposite_orders_do_not_deadlock(connect):
    first, second = await connect(), await connect()
    for turn in range(5):
        batch = [Note(text=f"{turn} {n}") for n in range(200)]
        forward, backward = await asyncio.gather(
            first.enqueue_many(batch, unless_waiting=True), second.enqueue_many(batch[::-1], unless_waiting=True)
        )
        assert (forward + backward).count(None) == 200
    assert await first.count() == 1000


async def test_a_plain_enqueue_always_writes(jobs):
    await once(jobs, A)
    await jobs.enqueue(A)
    await jobs.enqueue(A)
    assert await jobs.count() == 3


async def test_duplicates_in_one_batch_get_an_answer_each(jobs):
    first, duplicate, second = await jobs.enqueue_many([A, A, B], unless_waiting=True)
    assert duplicate is None
    assert [(record.id, record.payload["text"]) for record in await jobs.find()] == [(first, "a"), (second, "b")]


async def test_a_batch_may_mix_plain_and_keyed_items(jobs):
    await once(jobs, A)
    answers = await jobs.enqueue_many([A, A.using(unless_waiting=True), B.using(unless_waiting=True), B])
    assert [answer and (await jobs.get(answer)).payload["text"] for answer in answers] == ["a", None, "b", "b"]


@pytest.mark.parametrize("own_connection", [False, True], ids=["jobs.transaction", "connection="])
async def test_a_collision_does_not_spoil_the_transaction(database, jobs, notes, own_connection):
    async with database.transaction() if own_connection else jobs.transaction() as opened:
        options = {"connection": opened} if own_connection else {}
        answers = [await once(jobs, job, **options) for job in (A, A, B)]
        await database.run(opened if own_connection else opened.connection, INSERT_NOTE, "committed")
    assert [answer is None for answer in answers] == [False, True, False]
    assert (await jobs.count(), await notes()) == (2, ["committed"])


@pytest.mark.parametrize("commits", [True, False], ids=["commits", "rolls back"])
async def test_two_transactions_with_one_key_leave_one_job(database, jobs, commits):
    async def rival():
        async with database.transaction() as connection:
            return await once(jobs, A, connection=connection)

    with suppress(Undo):
        async with database.transaction() as connection:
            first = await once(jobs, A, connection=connection)
            second = asyncio.create_task(rival())
            await never(second.done, during=0.1)
            if not commits:
                raise Undo
    answer = await soon(second)
    assert (answer is None) == commits
    assert [record.id for record in await jobs.find()] == [first if commits else answer]


async def test_a_follow_up_may_be_turned_away(jobs):
    async def body(ctx):
        for job in (A, B, B):
            ctx.enqueue_on_commit(job, unless_waiting=True)

    await once(jobs, A)
    await complete(jobs, body)
    assert [record.payload["text"] for record in await jobs.find(kind="Note")] == ["a", "b"]


async def test_no_key_outlives_its_work(database, jobs, notes):
    jobs.handler(write_note)
    await once(jobs, A)
    await run_all(jobs)
    assert await jobs.cancel(await once(jobs, A))
    assert await jobs.delete(await once(jobs, A))
    await database.execute(f"DELETE FROM {database.table('jobs')} WHERE id = $1", await once(jobs, A))
    assert await once(jobs, A) is not None


async def test_one_copy_may_queue_behind_a_running_job(jobs, gate):
    await once(jobs, Held(name="a"), lane="x")
    async with working(jobs):
        await gate.reached_by("a")
        assert await once(jobs, Held(name="a"), lane="x") is not None
        assert await once(jobs, Held(name="a"), lane="x") is None


async def test_a_job_handed_back_beside_its_twin_runs_too(jobs, gate, notes):
    await once(jobs, Held(name="a"), lane="x")
    async with working(jobs):
        await gate.reached_by("a")
        await once(jobs, Held(name="a"), lane="x")
    gate.open("a")
    await run_all(jobs)
    assert await notes() == ["a", "a"]


async def test_a_handed_back_job_does_not_count_as_waiting(jobs, gate):
    await once(jobs, Held(name="a"))
    async with working(jobs):
        await gate.reached_by("a")
    assert await once(jobs, Held(name="a")) is not None


async def test_a_job_that_awaits_a_retry_does_not_count_as_waiting(connect):
    jobs = await connect(base_retry_delay=3600, max_retry_delay=3600)

    @jobs.handler
    async def fail(job: Note):
        raise Undo

    await once(jobs, A)
    await run_all(jobs)
    assert await once(jobs, A) is not None


@pytest.mark.parametrize("way_back", ["error", "lost lease", "retry"])
async def test_a_job_sent_back_beside_its_twin_runs_too(database, connect, notes, way_back):
    jobs = await connect(max_attempts=1 if way_back == "retry" else 2, lease=2)
    first = await once(jobs, A)
    twins = []

    @jobs.handler
    async def stumble(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, str(ctx.id))
        if twins:
            return
        twins.append(await once(jobs, A, delay=3600))
        if way_back != "lost lease":
            raise Undo
        await lose_lease(database, ctx.id)

    async with working(jobs):
        if way_back == "retry":
            await reaches(jobs, first, state="dead")
            assert await jobs.retry(first)
        await reaches(jobs, first, state="completed")
        assert await once(jobs, A) is None
        await jobs.retry(twins[0])
        await finished(jobs, twins[0])
    assert await notes() == [str(first), str(twins[0])]


@pytest.mark.parametrize("lane", [None, "x"])
async def test_a_twin_does_not_start_before_the_transaction_that_met_it_ends(connect, notes, lane):
    jobs, other = await connect(), await connect()
    seen = []

    @other.handler
    async def count(job: Note, ctx: Context):
        seen.append(await ctx.db.fetchval(COUNT_NOTES))

    await once(jobs, A, lane=lane)
    async with jobs.transaction() as tx:
        await tx.execute(INSERT_NOTE, "change")
        assert await once(jobs, A, lane=lane) is None
        draining = asyncio.create_task(run_until(other, lambda: seen))
        await never(lambda: seen)
    await draining
    assert seen == [1]


async def run_until(jobs, check):
    async with working(jobs):
        await eventually(check)


@only_postgres
async def test_a_held_twin_delays_no_other_job(database, jobs, notes):
    jobs.handler(write_note)
    await once(jobs, A)
    async with database.transaction() as connection:
        assert await once(jobs, A, connection=connection) is None
        await run(jobs, B)
        assert await notes() == ["b"]
    await run_all(jobs)
    assert await notes() == ["b", "a"]


@pytest.mark.parametrize("lane", [None, "x"])
async def test_some_run_sees_the_last_change_however_enqueues_race_claims(connect, notes, lane):
    jobs, other = await connect(), await connect()
    seen = set()

    @other.handler
    async def reindex(job: Note, ctx: Context):
        seen.add(await ctx.db.fetchval(COUNT_NOTES))

    async with working(other):
        for changes in range(3, 61, 3):
            for pause in (0, 0.001, 0.004):
                async with jobs.transaction() as tx:
                    await tx.execute(INSERT_NOTE, "change")
                    await once(jobs, A, lane=lane)
                    await asyncio.sleep(pause)
            await eventually(lambda changes=changes: changes in seen)
