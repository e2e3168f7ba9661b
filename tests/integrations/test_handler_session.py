"""`asyncjobs.sqlalchemy.session` in a handler."""

import asyncio
import sys
from contextlib import suppress

import pytest
from sqlalchemy import func, select, text
from sqlalchemy.exc import IntegrityError

from asyncjobs import ConfigurationError, Context, Job, Principal, UsageError, acting_as, testing
from asyncjobs.sqlalchemy import session
from tests.core.kit import COUNT_NOTES, INSERT_NOTE, Note, Undo, attempt, complete, finished, run, run_all, working
from tests.integrations.kit import Entry, begin_with, on
from tests.support.queues import fast_jobs
from tests.support.waiting import never, soon

pytestmark = pytest.mark.usefixtures("notes")

ENDLESS = {
    "postgres": "SELECT pg_sleep(60)",
    "sqlite": "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n",
}


class Slow(Job, timeout=0.5, max_attempts=1):
    pass


async def follow_ups(jobs):
    return [record.payload["text"] for record in await jobs.find(kind="Note")]


def handle_notes(jobs, engine):
    @jobs.handler
    async def write(job: Note, ctx: Context):
        db = await session(ctx, engine)
        await db.scalar(select(func.count()).select_from(Entry))
        await asyncio.sleep(0.06)
        db.add(Entry(text=job.text))


@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}], ids=["default", "autocommit"])
@pytest.mark.parametrize("fails", [False, True], ids=["returns", "raises"])
async def test_everything_commits_with_the_job_or_not_at_all(jobs, database, make_engine, notes, options, fails):
    engine = make_engine(**options)

    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "before")
        db = await session(ctx, engine)
        assert await session(ctx, engine) is db
        db.add(Entry(text="committed"))
        await db.commit()
        assert await ctx.db.execute(INSERT_NOTE, "executed") == 1
        assert await db.scalar(text(COUNT_NOTES)) == await ctx.db.fetchval(COUNT_NOTES) == 3
        row = await ctx.db.fetchrow("SELECT id, text FROM notes WHERE text = $2 AND id > $1", 0, "before")
        assert dict(row) == {"id": row[0], "text": "before"}
        assert (await jobs.get(await jobs.enqueue(Note(text="joined")))).state == "waiting"
        await jobs.enqueue(Note(text="passed"), connection=db)
        ctx.enqueue_on_commit(Note(text="on commit"))
        db.add(Entry(text="pending"))
        ctx.db.add(INSERT_NOTE, "after 1")
        ctx.db.add(INSERT_NOTE, "after 2")
        assert await notes() == []
        if fails:
            raise Undo
        return {"done": True}

    record = await attempt(jobs, body)
    if fails:
        assert (record.error, await notes(), await follow_ups(jobs)) == ("Undo", [], [])
    else:
        assert record.result == {"done": True}, record.error
        assert await notes() == ["before", "committed", "executed", "pending", "after 1", "after 2"]
        assert await follow_ups(jobs) == ["joined", "passed", "on commit"]
    async with engine.connect() as connection:  # the engine's connection is as it was
        await connection.execute(text("INSERT INTO notes (text) VALUES ('uncommitted')"))
    assert ("uncommitted" in await notes()) == bool(options)


async def test_the_queue_can_be_read_and_steered_in_the_transaction(jobs, engine):
    async def body(ctx):
        await session(ctx, engine)
        ids = await jobs.enqueue_many([Note(text="a"), Note(text="b")], lane="x", queue="mail", delay=60)
        assert [record.id for record in await jobs.find(state="waiting", lane="x", after=0)] == ids
        assert await jobs.count(queue="mail") == 2
        await jobs.pause("mail")
        assert await jobs.stats()
        assert await jobs.cancel(ids[0])
        assert await jobs.retry(ids[0])
        assert await jobs.delete(ids[1])
        ctx.report(1, 2.5)

    await complete(jobs, body)
    assert await follow_ups(jobs) == ["a"]


@on("aiosqlite")
@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has no `autocommit` yet")
@pytest.mark.parametrize("autocommit", [False, True])
async def test_sqlites_autocommit_argument_changes_nothing(jobs, make_engine, notes, autocommit, caplog):
    engine = make_engine(connect_args={"autocommit": autocommit})

    @jobs.handler
    async def write(job: Note, ctx: Context):
        db = await session(ctx, engine)
        db.add(Entry(text=f"{job.text}{ctx.attempt}"))
        await db.commit()
        if ctx.attempt == 1:
            raise Undo

    for name in "ab":
        async with engine.begin() as connection:
            job_id = await jobs.enqueue(Note(text=name), connection=connection)
        async with working(jobs):
            await finished(jobs, job_id)
    assert await notes() == ["a2", "b2"]
    assert not [record for record in caplog.records if record.name.startswith("sqlalchemy")]


async def test_a_rollback_goes_back_to_the_sessions_last_commit(jobs, engine, notes):
    async def body(ctx):
        db = await session(ctx, engine)
        async with db.begin():
            db.add(Entry(text="a"))
        await ctx.db.execute(INSERT_NOTE, "b")
        ctx.db.add(INSERT_NOTE, "d")
        db.add(Entry(text="a"))
        await jobs.enqueue(Note(text="undone"))
        with pytest.raises(IntegrityError):
            await db.flush()
        await db.rollback()
        async with db:
            db.add(Entry(text="c"))

    await complete(jobs, body)
    assert (await notes(), await follow_ups(jobs)) == (["a", "b", "c", "d"], [])


@pytest.mark.parametrize("write", ["execute", "fetch"])
async def test_a_rollback_that_undoes_writes_of_ctx_db_fails_the_attempt(jobs, engine, notes, write):
    async def body(ctx):
        db = await session(ctx, engine)
        await db.get(Entry, 1)
        await getattr(ctx.db, write)(f"{INSERT_NOTE} RETURNING id", "lost")
        await db.rollback()
        db.add(Entry(text="a"))

    assert "begin_nested" in (await attempt(jobs, body)).error
    assert await notes() == []


async def test_a_savepoint_that_undoes_an_earlier_add_fails_the_attempt(jobs, engine, notes):
    async def body(ctx):
        db = await session(ctx, engine)
        ctx.db.add(INSERT_NOTE, "lost")
        savepoint = await db.begin_nested()
        await ctx.db.execute(INSERT_NOTE, "inside")
        await savepoint.rollback()

    assert "ctx.db.save()" in (await attempt(jobs, body)).error


@pytest.mark.parametrize("kind", ["begin_nested", "jobs.transaction"])
async def test_a_savepoint_undoes_just_what_is_inside_it(jobs, engine, notes, kind):
    async def body(ctx):
        db = await session(ctx, engine)
        for name in ("kept", "undone"):
            with suppress(Undo):
                async with db.begin_nested() if kind == "begin_nested" else jobs.transaction():
                    await ctx.db.execute(INSERT_NOTE, f"{name} row")
                    await jobs.enqueue(Note(text=name))
                    db.add(Entry(text=f"{name} object"))
                    if name == "undone":
                        raise Undo

    await complete(jobs, body)
    assert (await notes(), await follow_ups(jobs)) == (["kept row", "kept object"], ["kept"])


@pytest.mark.parametrize("swallowed", [False, True])
async def test_a_failed_flush_fails_the_attempt(jobs, engine, notes, swallowed):
    async def body(ctx):
        db = await session(ctx, engine)
        await ctx.db.execute(INSERT_NOTE, "a")
        db.add(Entry(text="a"))
        if swallowed:
            with suppress(IntegrityError):
                await db.flush()

    assert "IntegrityError" in (await attempt(jobs, body)).error or swallowed
    assert (await jobs.count(state="dead"), await notes()) == (1, [])


@pytest.mark.parametrize("ending", ["commit", "rollback"])
async def test_ending_the_connections_transaction_never_counts_as_success(jobs, engine, notes, ending):
    async def body(ctx):
        db = await session(ctx, engine)
        db.add(Entry(text="a"))
        await db.commit()
        with suppress(UsageError):
            await getattr(db.bind, ending)()

    assert (await attempt(jobs, body)).state == "dead"
    async with engine.begin() as connection:
        assert await connection.scalar(text(COUNT_NOTES)) == 0


@on("asyncpg", "psycopg")
async def test_a_stale_run_commits_nothing(jobs, database, engine, notes):
    attempts = []

    @jobs.handler
    async def write(job: Note, ctx: Context):
        attempts.append(ctx.attempt)
        db = await session(ctx, engine)
        db.add(Entry(text=f"attempt {ctx.attempt}"))
        await db.commit()
        if ctx.attempt == 1:
            await database.execute("UPDATE asyncjobs.jobs SET token = -id, leased_until = to_timestamp(1)")

    assert (await run(jobs, Note(text="a"))).state == "completed"
    assert (attempts, await notes()) == ([1, 2], ["attempt 2"])


async def test_after_the_job_the_session_refuses_everything(jobs, engine, notes):
    kept = []

    async def body(ctx):
        kept.extend([ctx, await session(ctx, engine)])

    await complete(jobs, body)
    ctx, db = kept
    with pytest.raises(UsageError, match="ended"):
        db.add(Entry(text="late"))
    for late in (db.commit, lambda: db.execute(text("INSERT INTO notes VALUES (1, '')")), lambda: session(ctx, engine)):
        with pytest.raises(UsageError, match="ended"):
            await late()
    assert await notes() == []


async def test_a_handler_that_swallows_its_timeout_commits_nothing(jobs, engine, notes):
    refusals = []

    @jobs.handler
    async def slow(job: Slow, ctx: Context):
        db = await session(ctx, engine)
        db.add(Entry(text="a"))
        await db.flush()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        try:
            await db.commit()
        except UsageError as error:
            refusals.append(error)

    assert (await run(jobs, Slow())).state == "dead"
    assert (len(refusals), await notes()) == (1, [])


async def test_a_task_left_in_a_statement_keeps_nothing_locked(jobs, database, engine, notes):
    left = []

    async def body(ctx):
        db = await session(ctx, engine)
        db.add(Entry(text="a"))
        await db.flush()
        left.append(asyncio.create_task(db.execute(text(ENDLESS[database.dialect]))))
        await never(left[0].done, during=0.1)
        raise Undo

    assert (await attempt(jobs, body)).error == "Undo"
    await soon(asyncio.gather(*left, return_exceptions=True))
    assert await notes() == []


@pytest.mark.parametrize("through", ["session", "ctx.db"])
async def test_a_timeout_in_a_statement_keeps_nothing_locked(jobs, database, engine, notes, through):
    @jobs.handler
    async def slow(job: Slow, ctx: Context):
        db = await session(ctx, engine)
        db.add(Entry(text="a"))
        await db.flush()
        endless = ENDLESS[database.dialect]
        await (db.execute(text(endless)) if through == "session" else ctx.db.fetch(endless))

    assert (await run(jobs, Slow())).state == "dead"
    await soon(database.execute(INSERT_NOTE, "a"))
    assert await notes() == ["a"]


async def test_a_deferred_constraint_fails_the_attempt(jobs, database, make_engine, notes):
    await database.execute("CREATE TABLE tags (note integer REFERENCES notes (id) DEFERRABLE INITIALLY DEFERRED)")
    engine = make_engine(pool_size=1)
    if database.dialect == "sqlite":
        async with engine.connect() as connection:
            await connection.exec_driver_sql("PRAGMA foreign_keys = ON")

    async def body(ctx):
        db = await session(ctx, engine)
        db.add(Entry(text="a"))
        await db.execute(text("INSERT INTO tags VALUES (99)"))

    assert "foreign key" in (await attempt(jobs, body)).error.lower()
    async with engine.begin() as connection:
        assert await connection.scalar(text(COUNT_NOTES)) == 0


@on("asyncpg", "psycopg")
async def test_a_cut_connection_costs_one_attempt(jobs, database, engine, notes):
    @jobs.handler
    async def write(job: Note, ctx: Context):
        db = await session(ctx, engine)
        db.add(Entry(text=f"attempt {ctx.attempt}"))
        backend = await db.scalar(text("SELECT pg_backend_pid()"))
        if ctx.attempt == 1:
            await database.execute("SELECT pg_terminate_backend($1, 5000)", backend)

    assert (await run(jobs, Note(text="a"))).state == "completed"
    assert await notes() == ["attempt 2"]


async def test_a_stopping_worker_hands_back_the_job_and_the_connection(jobs, make_engine, notes):
    engine = make_engine(pool_size=1, max_overflow=0)
    flushed = asyncio.Event()

    @jobs.handler
    async def hang(job: Note, ctx: Context):
        db = await session(ctx, engine)
        db.add(Entry(text=job.text))
        await db.flush()
        flushed.set()
        await asyncio.Event().wait()

    await jobs.enqueue_many([Note(text="holds the connection"), Note(text="waits for it")])
    async with working(jobs):
        await soon(flushed.wait())
    assert (await jobs.count(state="waiting"), await notes(), engine.pool.checkedout()) == (2, [], 0)


async def test_many_handlers_queue_for_a_small_pool_and_keep_their_leases(connect, database, make_engine, notes):
    jobs = await connect(lease=1 if database.dialect == "sqlite" else 60)
    timeout = {"timeout": 0} if database.dialect == "sqlite" else {}
    handle_notes(jobs, make_engine(pool_size=1, max_overflow=0, pool_timeout=0.1, connect_args=timeout))
    await jobs.enqueue_many([Note(text=str(number)) for number in range(20)])
    await run_all(jobs)
    assert {(record.state, record.attempts) for record in await jobs.find()} == {("completed", 1)}
    assert len(await notes()) == 20


@on("aiosqlite")
@pytest.mark.parametrize("begin", [None, "BEGIN", "BEGIN IMMEDIATE"])
async def test_a_handler_waits_out_another_writer(jobs, database, make_engine, notes, begin):
    engine = make_engine(connect_args={"timeout": 0.01})
    if begin:
        begin_with(engine, begin)

    async def body(ctx):
        async with database.transaction():
            opening = asyncio.create_task(session(ctx, engine))
            await never(opening.done)
        (await opening).add(Entry(text="a"))

    await complete(jobs, body)
    assert await notes() == ["a"]


@on("asyncpg", "psycopg")
async def test_the_principals_settings_hold_for_the_job_and_no_longer(connect, make_engine):
    jobs = await connect(session_settings=lambda principal: {"app.tenant": principal.tenant})
    engine, tenant = make_engine(pool_size=1), text("SELECT current_setting('app.tenant', true)")

    async def body(ctx):
        db = await session(ctx, engine)
        first = await db.scalar(tenant)
        await db.rollback()
        return [first, await db.scalar(tenant)]

    with acting_as(Principal(tenant="acme")):
        assert (await complete(jobs, body)).result == ["acme", "acme"]
    async with engine.connect() as connection:
        assert not await connection.scalar(tenant)


async def test_a_wrong_engine_or_order_is_refused(jobs, engine, make_engine, elsewhere):
    async def body(ctx):
        with pytest.raises(ConfigurationError, match="create_async_engine"):
            await session(ctx, engine.sync_engine)
        with pytest.raises(ConfigurationError, match="binds"):
            await session(ctx, engine, binds={})
        with pytest.raises(ConfigurationError, match="another database"):
            await session(ctx, make_engine(elsewhere))
        await ctx.db.begin()
        with pytest.raises(UsageError, match=r"before ctx\.db\.begin"):
            await session(ctx, engine)

    await complete(jobs, body)


async def test_tasks_share_one_session_on_one_engine(jobs, engine, make_engine):
    async def body(ctx):
        first, second = await asyncio.gather(session(ctx, engine), session(ctx, engine))
        assert first is second
        with pytest.raises(UsageError, match="another engine"):
            await session(ctx, make_engine())

    await complete(jobs, body)


async def test_it_works_in_the_test_kit(database, engine, notes):
    jobs = fast_jobs()
    handle_notes(jobs, engine)
    async with testing.fake(jobs, database=database.url) as queue:
        await jobs.enqueue(Note(text="a"))
        await queue.run()
    assert await notes() == ["a"]
