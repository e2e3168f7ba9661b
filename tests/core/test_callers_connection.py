"""`enqueue(connection=...)` with asyncpg and aiosqlite."""

import json

import aiosqlite
import pytest

from asyncjobs import AsyncJobsError
from tests.core.kit import (
    INSERT_NOTE,
    SESSION_SETTINGS,
    Note,
    Undo,
    finished,
    refuse_lane,
    run,
    texts,
    working,
    write_note,
)
from tests.support.databases import Sqlite, empty_postgres
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import fast_jobs
from tests.support.waiting import never, soon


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
        async with fast_jobs().connect(other.url), other.transaction() as connection:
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
