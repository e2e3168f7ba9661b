import asyncio
import json

import aiosqlite
import pytest

from asyncjobs import AsyncJobsError, UsageError
from tests.core.kit import (
    COUNT_NOTES,
    INSERT_NOTE,
    SESSION_SETTINGS,
    Held,
    Note,
    Undo,
    attempt,
    complete,
    finished,
    refuse_lane,
    run,
    working,
    write_note,
)
from tests.support.databases import Sqlite, empty_postgres
from tests.support.marks import only_postgres, only_sqlite
from tests.support.waiting import never, soon


async def texts(jobs):
    return [record.payload["text"] for record in await jobs.find(kind="Note")]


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


async def enqueue_when(event, jobs):
    await event.wait()
    return await jobs.enqueue(Note(text="late"))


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


async def test_a_job_on_the_callers_connection_runs_after_its_commit(database, jobs, notes):
    jobs.handler(write_note)
    async with working(jobs):
        async with database.transaction() as connection:
            await database.run(connection, INSERT_NOTE, "order")
            ids = [await jobs.enqueue(Note(text="job"), connection=connection)]
            ids += await jobs.enqueue_many([Note(text="job")], connection=connection, lane="x")
            await never(jobs.count)
        await finished(jobs, *ids)
    assert await notes() == ["order", "job", "job"]


async def test_a_rollback_on_the_callers_connection_leaves_no_job(database, jobs):
    with pytest.raises(Undo):
        async with database.transaction() as connection:
            await jobs.enqueue(Note(text="a"), connection=connection)
            await jobs.enqueue_many([Note(text="b")], connection=connection, unless_waiting=True)
            raise Undo
    assert await jobs.count() == 0


async def test_a_callers_connection_in_autocommit_writes_at_once(database, jobs):
    async with database.connect() as connection:
        await jobs.enqueue(Note(text="a"), connection=connection)
        await jobs.enqueue(Note(text="b"), connection=connection, unless_waiting=True)
        assert await texts(jobs) == ["a", "b"]


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
async def test_a_connection_to_another_database_is_refused(jobs, postgres_server, tmp_path, dialect):
    with empty_postgres(postgres_server) as other_postgres:
        other = other_postgres if dialect == "postgres" else Sqlite(tmp_path / "other.db")
        async with type(jobs)().connect(other.url), other.transaction() as connection:
            with pytest.raises(AsyncJobsError, match="database"):
                await jobs.enqueue(Note(text="a"), connection=connection)
        assert await other.fetchval(f"SELECT count(*) FROM {other.table('jobs')}") == await jobs.count() == 0


async def test_something_that_is_no_connection_is_refused(jobs):
    with pytest.raises(AsyncJobsError, match="connection"):
        await jobs.enqueue(Note(text="a"), connection=object())


@only_postgres
async def test_an_open_transactions_enqueue_makes_nobody_wait(database, jobs, notes):
    jobs.handler(write_note)
    async with database.transaction() as first, database.transaction() as second:
        for connection in (first, second):
            await soon(jobs.enqueue(Note(text="same"), lane="x", connection=connection))
        assert (await soon(run(jobs, Note(text="same"), lane="x"))).state == "completed"


async def test_a_follow_up_is_enqueued_once_with_the_completion(jobs):
    @jobs.handler
    async def lead(job: Note, ctx):
        ctx.enqueue_on_commit(Note(text=f"after attempt {ctx.attempt}"), delay=3600, lane="x")
        assert await jobs.count() == 1
        if ctx.attempt == 1:
            raise ValueError("once")

    assert (await run(jobs, Note(text="lead"))).attempts == 2
    follow_ups = await jobs.find(state="waiting")
    assert [(record.payload["text"], record.lane) for record in follow_ups] == [("after attempt 2", "x")]


async def test_a_follow_up_is_dropped_when_the_flush_fails(jobs):
    async def body(ctx):
        ctx.enqueue_on_commit(Note(text="a"))
        ctx.db.add("INSERT INTO missing VALUES (1)")

    assert (await attempt(jobs, body)).state == "dead"
    assert await texts(jobs) == []


async def test_a_follow_up_is_not_released_by_save(jobs):
    async def body(ctx):
        ctx.enqueue_on_commit(Note(text="a"))
        await ctx.db.save()
        raise Undo

    assert "Undo" in (await attempt(jobs, body)).error
    assert await texts(jobs) == []


async def test_a_bad_follow_up_is_refused_at_the_call(jobs):
    async def body(ctx):
        with pytest.raises(AsyncJobsError, match="lane"):
            ctx.enqueue_on_commit(Note(text="a"), lane="x" * 257)

    await complete(jobs, body)
    assert await texts(jobs) == []


async def test_enqueue_in_a_handler_writes_at_once_until_the_jobs_transaction_opens(jobs):
    async def body(ctx):
        await jobs.enqueue(Note(text="outside"))
        await ctx.db.begin()
        await jobs.enqueue(Note(text="inside"))
        raise Undo

    assert "Undo" in (await attempt(jobs, body)).error
    assert await texts(jobs) == ["outside"]


async def test_enqueues_in_the_jobs_transaction_commit_with_it(jobs):
    async def body(ctx):
        await ctx.db.begin()
        await jobs.enqueue(Note(text="awaited"))
        ctx.enqueue_on_commit(Note(text="on commit"))

    await complete(jobs, body)
    assert await texts(jobs) == ["awaited", "on commit"]


async def test_a_transaction_inside_the_jobs_transaction_is_a_savepoint(jobs, notes):
    async def body(ctx):
        await ctx.db.execute(INSERT_NOTE, "outer")
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, "inner")
        raise Undo

    assert "Undo" in (await attempt(jobs, body)).error
    assert await notes() == []


@only_sqlite
@pytest.mark.parametrize("commits", [True, False], ids=["commits", "rolls back"])
async def test_an_enqueue_may_open_aiosqlites_implicit_transaction(database, jobs, commits):
    async with aiosqlite.connect(database.path) as connection:
        connection.row_factory = lambda cursor, row: dict(zip([c[0] for c in cursor.description], row, strict=True))
        job_id = await jobs.enqueue(Note(text="a"), connection=connection, unless_waiting=True)
        assert await jobs.count() == 0
        await (connection.commit() if commits else connection.rollback())
    assert [record.id for record in await jobs.find()] == [job_id] * commits


@only_postgres
async def test_the_callers_connection_keeps_its_codecs_and_settings(database, jobs):
    async with database.transaction() as connection:
        for name in ("json", "jsonb"):
            await connection.set_type_codec(name, schema="pg_catalog", encoder=json.dumps, decoder=json.loads)
        await connection.execute("SET search_path = ''; SET timezone = 'Asia/Tokyo'; SET LOCAL lock_timeout = '7s'")
        before = await connection.fetch(SESSION_SETTINGS)
        await jobs.enqueue(Note(text="a"), connection=connection)
        await jobs.enqueue_many([Note(text="b")] * 2, connection=connection, unless_waiting=True, lane="x")
        assert await connection.fetch(SESSION_SETTINGS) == before
    assert await texts(jobs) == ["a", "b"]


async def test_a_large_batch_on_a_callers_connection_is_atomic_without_a_transaction(database, jobs):
    await refuse_lane(database, "bad")
    async with database.connect() as connection:
        with pytest.raises(Exception, match="refused"):
            batch = [Note(text="a")] * 5000 + [Note(text="b").using(lane="bad")]
            await jobs.enqueue_many(batch, connection=connection)
        assert await jobs.count() == 0
        await jobs.enqueue(Note(text="next"), connection=connection)
        assert await texts(jobs) == ["next"]


async def test_the_transactions_own_connection_may_be_passed(jobs):
    with pytest.raises(Undo):
        async with jobs.transaction() as tx:
            await soon(jobs.enqueue(Note(text="a"), connection=tx.connection))
            raise Undo
    assert await jobs.count() == 0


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


async def test_a_task_that_a_handler_left_behind_can_still_enqueue(jobs):
    ended, left = asyncio.Event(), []

    async def body(ctx):
        await ctx.db.begin()
        left.append(asyncio.create_task(enqueue_when(ended, jobs)))

    await complete(jobs, body)
    ended.set()
    await soon(left[0])
    assert await texts(jobs) == ["late"]
