"""`connection=` with SQLAlchemy."""

import asyncio
from contextlib import suppress

import pytest
from sqlalchemy import create_engine, insert
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session

from asyncjobs import ConfigurationError
from tests.core.kit import Note, Undo, finished, working, write_note
from tests.integrations.kit import Entry, begin_with, on
from tests.support.waiting import never


@pytest.fixture(params=["session", "connection"])
def opened(request):
    return lambda engine: AsyncSession(engine) if request.param == "session" else engine.connect()


async def waiting(jobs):
    return [record.payload["text"] for record in await jobs.find()]


async def test_as_the_first_statement_it_ends_with_the_transaction(jobs, engine, opened):
    async with opened(engine) as db:
        await jobs.enqueue(Note(text="rolled back"), connection=db)
        await db.rollback()
        await jobs.enqueue(Note(text="committed"), connection=db)
        assert await waiting(jobs) == []
        await db.commit()
        await jobs.enqueue(Note(text="never committed"), connection=db)
    assert await waiting(jobs) == ["committed"]


async def test_a_worker_gets_the_job_only_with_the_apps_rows(jobs, engine, notes):
    jobs.handler(write_note)
    async with working(jobs):
        async with AsyncSession(engine) as session, session.begin():
            session.add(Entry(text="order"))
            job_id = await jobs.enqueue(Note(text="job"), connection=session)
            await never(notes, during=0.15)
        await finished(jobs, job_id)
    assert await notes() == ["order", "job"]


async def test_a_scoped_session_is_joined(jobs, engine):
    scoped = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)
    await jobs.enqueue(Note(text="kept"), connection=scoped)
    await scoped.commit()
    await jobs.enqueue(Note(text="dropped"), connection=scoped)
    await scoped.remove()
    assert await waiting(jobs) == ["kept"]


async def test_a_savepoint_undoes_its_own_jobs(jobs, engine, opened):
    async with opened(engine) as db:
        for text in ("undone first", "kept", "undone last"):
            with suppress(Undo):
                async with db.begin_nested():
                    await jobs.enqueue(Note(text=text), connection=db)
                    if text != "kept":
                        raise Undo
        await db.commit()
    assert await waiting(jobs) == ["kept"]


@pytest.mark.parametrize("ending", ["commit", "rollback"])
async def test_releasing_a_savepoint_that_came_first_commits_nothing(jobs, engine, opened, ending):
    async with opened(engine) as db:
        async with db.begin_nested(), db.begin_nested():
            await jobs.enqueue(Note(text="a"), connection=db)
            await jobs.enqueue(Note(text="b"), connection=db)
        assert await waiting(jobs) == []
        await getattr(db, ending)()
    assert await waiting(jobs) == (["a", "b"] if ending == "commit" else [])


async def test_under_autocommit_a_job_is_durable_at_once(jobs, make_engine, opened):
    async with opened(make_engine(isolation_level="AUTOCOMMIT")) as db:
        await jobs.enqueue(Note(text="a"), connection=db)
        assert await waiting(jobs) == ["a"]


async def test_a_twin_leaves_the_transaction_usable(jobs, engine, notes):
    await jobs.enqueue(Note(text="a"), unless_waiting=True)
    async with engine.begin() as connection:
        assert await jobs.enqueue(Note(text="a"), unless_waiting=True, connection=connection) is None
        await connection.execute(insert(Entry).values(text="order"))
    assert await notes() == ["order"]


async def test_a_batch_of_several_statements_is_atomic(jobs, engine):
    batch = [Note(text=str(number)) for number in range(2001)]
    async with AsyncSession(engine) as session:
        await jobs.enqueue_many(batch, connection=session)
        await session.rollback()
        ids = await jobs.enqueue_many(batch, connection=session)
        await session.commit()
    assert len(set(ids)) == await jobs.count() == len(batch)


@on("asyncpg", "psycopg")
async def test_a_batch_that_fails_late_leaves_nothing_and_the_transaction_usable(jobs, database, engine):
    await database.execute("ALTER TABLE asyncjobs.jobs ADD CHECK (payload NOT LIKE '%2000%')")
    async with AsyncSession(engine) as session, session.begin():
        with pytest.raises(Exception, match="check constraint"):
            await jobs.enqueue_many([Note(text=str(number)) for number in range(2001)], connection=session)
        await jobs.enqueue(Note(text="a"), connection=session)
    assert await waiting(jobs) == ["a"]


@on("aiosqlite")
async def test_in_a_deferred_transaction_it_waits_for_another_writer(jobs, database, engine):
    begin_with(engine, "BEGIN")
    async with AsyncSession(engine) as session, session.begin():
        async with database.transaction() as rival:
            await rival.execute("CREATE TABLE other (id)")
            enqueue = asyncio.create_task(jobs.enqueue(Note(text="a"), connection=session))
            await never(enqueue.done)
        await enqueue
    assert await waiting(jobs) == ["a"]


async def test_another_database_is_refused(jobs, make_engine, elsewhere, opened):
    async with opened(make_engine(elsewhere)) as db:
        with pytest.raises(ConfigurationError, match="another database"):
            await jobs.enqueue(Note(text="a"), connection=db)


@on("asyncpg")
async def test_another_dialect_is_refused(jobs):
    engine = create_async_engine("sqlite+aiosqlite://")
    async with engine.connect() as connection:
        with pytest.raises(ConfigurationError, match="queue's database, postgresql"):
            await jobs.enqueue(Note(text="a"), connection=connection)
    await engine.dispose()


@on("aiosqlite")
async def test_what_has_no_async_transaction_is_refused(jobs, database, engine):
    for given, cause in [
        (engine, "AsyncEngine, which has no transaction"),
        (async_sessionmaker(engine), "async_sessionmaker, which has no transaction"),
        (AsyncSession(binds={Entry: engine}), "without a default bind"),
        (Session(create_engine(database.url)), "must be an async connection.*orm.session.Session"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            await jobs.enqueue(Note(text="a"), connection=given)
    assert await waiting(jobs) == []


@on("asyncpg", "aiosqlite")
async def test_an_app_that_uses_neither_library_imports_neither(database, spawn):
    program = """
import asyncio, sys, asyncjobs

class Ping(asyncjobs.Job): ...

async def main():
    async with asyncjobs.Jobs().connect(sys.argv[1]) as jobs, jobs.transaction() as tx:
        await jobs.enqueue(Ping(), connection=tx.connection)

asyncio.run(main())
assert not {"sqlalchemy", "psycopg"} & sys.modules.keys()
"""
    process = spawn("-c", program, database.url)
    assert await process.wait() == 0, process.log
