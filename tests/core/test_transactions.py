import asyncio
from contextlib import suppress

import pytest

from asyncjobs import UsageError
from tests.core.kit import (
    COUNT_NOTES,
    INSERT_NOTE,
    Held,
    Note,
    Undo,
    enqueue_when,
    finished,
    texts,
    working,
    write_note,
)
from tests.support.databases import empty_postgres
from tests.support.marks import only_postgres
from tests.support.queues import fast_jobs
from tests.support.waiting import never, soon


async def test_a_transaction_reads_its_own_writes_and_commits_at_the_end(database, jobs, notes):
    async with jobs.transaction() as tx:
        await tx.execute(INSERT_NOTE, "a")
        await database.run(tx.connection, INSERT_NOTE, "b")
        assert [row["text"] for row in await tx.fetch("SELECT text FROM notes ORDER BY id")] == ["a", "b"]
        assert (await tx.fetchrow("SELECT id, text FROM notes WHERE text = $1", "b"))[1] == "b"
        assert await tx.fetchrow("SELECT text FROM notes WHERE text = $1", "c") is None
        assert await tx.fetchval(COUNT_NOTES) == 2
        assert await notes() == []
    assert await notes() == ["a", "b"]


async def test_no_worker_sees_a_job_before_the_commit(connect, notes):
    jobs, other = await connect(), await connect()
    other.handler(write_note)
    async with working(other):
        async with jobs.transaction():
            job_id = await jobs.enqueue(Note(text="a"))
            await never(other.count)
        await finished(other, job_id)
    assert await notes() == ["a"]


async def test_a_rollback_takes_the_jobs_of_nested_calls_and_child_tasks_with_it(jobs, notes):
    async def deep():
        await jobs.enqueue(Note(text="deep"))
        await jobs.enqueue_many([Note(text="batch")])

    with pytest.raises(Undo):
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, "a")
            await deep()
            await asyncio.create_task(deep())
            raise Undo
    assert (await notes(), await jobs.count()) == ([], 0)


async def test_child_tasks_may_use_the_transaction_at_the_same_time(jobs, notes):
    async def child(tx, text):
        await tx.execute(INSERT_NOTE, text)
        await jobs.enqueue(Note(text=text), unless_waiting=True)

    async with jobs.transaction() as tx:
        await asyncio.gather(*(child(tx, str(n)) for n in range(20)))
    assert len(await notes()) == await jobs.count() == 20


async def test_a_child_that_outlives_a_commit_enqueues_alone(jobs):
    ended = asyncio.Event()
    async with jobs.transaction():
        child = asyncio.create_task(enqueue_when(ended, jobs))
    ended.set()
    assert (await jobs.get(await child)).state == "waiting"


async def test_a_child_that_outlives_a_rollback_raises(jobs):
    ended = asyncio.Event()
    with pytest.raises(Undo):
        async with jobs.transaction():
            child = asyncio.create_task(enqueue_when(ended, jobs))
            raise Undo
    ended.set()
    with pytest.raises(UsageError, match=r"roll"):
        await child
    assert await jobs.count() == 0


async def test_a_child_that_outlives_a_savepoint_joins_the_outer_transaction(jobs):
    ended = asyncio.Event()
    with pytest.raises(Undo):
        async with jobs.transaction():
            async with jobs.transaction():
                child = asyncio.create_task(enqueue_when(ended, jobs))
            ended.set()
            await soon(child)
            raise Undo
    assert await jobs.count() == 0


async def test_an_unrelated_task_stays_out_of_the_transaction(jobs):
    begun = asyncio.Event()
    unrelated = asyncio.create_task(enqueue_when(begun, jobs))
    with pytest.raises(Undo):
        async with jobs.transaction():
            begun.set()
            await jobs.enqueue(Note(text="undone"))
            raise Undo
    await unrelated
    assert await texts(jobs) == ["late"]


async def test_nesting_is_a_savepoint(jobs, notes):
    async with jobs.transaction() as outer:
        await jobs.enqueue(Note(text="before"))
        with pytest.raises(Undo):
            async with jobs.transaction() as inner:
                await inner.execute(INSERT_NOTE, "undone")
                await jobs.enqueue(Note(text="undone"))
                raise Undo
        async with jobs.transaction():
            await jobs.enqueue(Note(text="kept"))
        await outer.execute(INSERT_NOTE, "after")
        await jobs.enqueue(Note(text="after"))
    assert (await texts(jobs), await notes()) == (["before", "kept", "after"], ["after"])


async def test_a_cancelled_transaction_rolls_back_and_frees_the_database(jobs, notes):
    written = asyncio.Event()

    async def request():
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, "undone")
            await jobs.enqueue(Note(text="undone"))
            written.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(request())
    await soon(written.wait())
    task.cancel()
    await soon(jobs.enqueue(Note(text="next")))
    assert (await texts(jobs), await notes()) == (["next"], [])


@only_postgres
async def test_a_transaction_that_swallowed_an_error_does_not_pretend_to_commit(jobs):
    with pytest.raises(Exception, match=r"abort|roll"):
        async with jobs.transaction() as tx:
            await jobs.enqueue(Note(text="lost"))
            with pytest.raises(Exception, match="missing"):
                await tx.execute("SELECT * FROM missing")
    assert await jobs.count() == 0


async def test_a_transaction_cannot_be_used_after_its_block(jobs, notes):
    async with jobs.transaction() as tx:
        pass
    with pytest.raises(UsageError):
        await tx.execute(INSERT_NOTE, "late")
    assert await notes() == []


async def test_a_worker_started_inside_a_transaction_stays_out_of_it(jobs):
    @jobs.handler
    async def lead(job: Held):
        await jobs.enqueue(Note(text="follow-up"))

    worker = working(jobs)
    with pytest.raises(Undo):
        async with jobs.transaction():
            running = asyncio.create_task(worker.run())
            raise Undo
    await finished(jobs, await jobs.enqueue(Held(name="a")))
    await worker.stop()
    await running
    assert await texts(jobs) == ["follow-up"]


async def test_savepoints_of_concurrent_children_undo_only_their_own_work(jobs):
    async def child(number):
        with suppress(Undo):
            async with jobs.transaction():
                await jobs.enqueue(Note(text=str(number)))
                await asyncio.sleep(0)
                if number % 2:
                    raise Undo

    async with jobs.transaction():
        await soon(asyncio.gather(*map(child, range(6))))
    assert sorted(await texts(jobs)) == ["0", "2", "4"]


async def test_handlers_that_read_inside_transactions_of_their_own_do_not_exhaust_the_pool(connect, notes):
    jobs = await connect(pool_size=3)

    @jobs.handler
    async def work(job: Note, ctx):
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, job.text)
            await ctx.db.fetchval(COUNT_NOTES)

    ids = await jobs.enqueue_many([Note(text="a")] * 20)
    async with working(jobs):
        assert {record.attempts for record in await finished(jobs, *ids)} == {1}


async def test_each_queue_has_transactions_of_its_own(connect, postgres_server):
    jobs, other = await connect(), fast_jobs()
    with empty_postgres(postgres_server) as elsewhere:
        async with other.connect(elsewhere.url):
            with pytest.raises(Undo):
                async with jobs.transaction():
                    await other.enqueue(Note(text="kept"))
                    async with other.transaction():
                        await jobs.enqueue(Note(text="undone"))
                    raise Undo
            assert (await texts(jobs), await texts(other)) == ([], ["kept"])
