import asyncio
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from asyncjobs import CancelJob, Context, UsageError
from tests.core.kit import (
    COUNT_NOTES,
    INSERT_NOTE,
    Held,
    Note,
    Undo,
    attempt,
    complete,
    finished,
    run,
    run_all,
    working,
    write_note,
)
from tests.support.logs import logged
from tests.support.marks import only_postgres, only_sqlite
from tests.support.waiting import eventually

begun_or_not = pytest.mark.parametrize("begun", [False, True], ids=["buffered", "begun"])


async def test_buffered_statements_commit_in_order_on_return(jobs, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "a")
        ctx.db.add("UPDATE notes SET text = text || $1", "!")
        ctx.db.add(INSERT_NOTE, "b")
        assert await ctx.db.fetchval(COUNT_NOTES) == 0

    await complete(jobs, body)
    assert await notes() == ["a!", "b"]


async def test_the_effect_and_the_move_to_history_are_seen_together(database, jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue_many([Note(text="a")] * 300)
    counts = ", ".join(f"(SELECT count(*) FROM {t})" for t in ("notes", *map(database.table, ("history", "jobs"))))
    async with database.connect() as connection, working(jobs, concurrency=3):
        left = 300
        while left:
            [(written, done, left)] = await database.run(connection, f"SELECT {counts}")
            assert written == done == 300 - left


async def test_arguments_are_taken_as_they_are_at_the_call(database, jobs):
    await database.execute("CREATE TABLE blobs (data bytea)")

    async def body(ctx):
        data = bytearray(b"before")
        ctx.db.add("INSERT INTO blobs VALUES ($1)", data)
        data[:] = b"after"

    await complete(jobs, body)
    assert await database.column("SELECT data FROM blobs") == [b"before"]


@only_postgres
async def test_a_list_argument_is_taken_as_it_is_at_the_call(jobs, notes):
    async def body(ctx):
        rows = [["a"], ["b"]]
        ctx.db.add("INSERT INTO notes (text) SELECT unnest($1::text[])", rows)
        rows[0][0] = "changed"

    await complete(jobs, body)
    assert await notes() == ["a", "b"]


@begun_or_not
@pytest.mark.parametrize(("expect", "kept"), [(2, ["a!", "a!"]), (0, []), (1, []), (3, [])])
async def test_expect_fails_the_attempt_unless_that_many_rows_change(jobs, notes, begun, expect, kept):
    async def body(ctx):
        if begun:
            await ctx.db.begin()
        ctx.db.add(INSERT_NOTE, "a", expect=1)
        ctx.db.add(INSERT_NOTE, "a")
        ctx.db.add("UPDATE notes SET text = text || '!'", expect=expect)

    record = await attempt(jobs, body)
    assert await notes() == kept
    assert record.state == "completed" if kept else "UnexpectedRowCount" in record.error


async def test_optimistic_concurrency_loses_no_update(database, connect):
    jobs = await connect(max_attempts=100)
    await database.execute("CREATE TABLE counter AS SELECT 0 AS value")

    @jobs.handler
    async def increment(job: Note, ctx: Context):
        value = await ctx.db.fetchval("SELECT value FROM counter")
        ctx.db.add("UPDATE counter SET value = $1 WHERE value = $2", value + 1, value, expect=1)

    ids = await jobs.enqueue_many([Note(text="a")] * 10)
    async with working(jobs):
        await finished(jobs, *ids)
    assert await database.fetchval("SELECT value FROM counter") == 10


async def test_reads_give_rows_that_index_by_name_and_position(database, jobs, notes):
    await database.execute("INSERT INTO notes (text) VALUES ('a'), ('b')")

    async def body(ctx):
        rows = await ctx.db.fetch("SELECT id, text FROM notes ORDER BY id")
        assert [(row["id"], row[1]) for row in rows] == [(1, "a"), (2, "b")]
        row = await ctx.db.fetchrow("SELECT id, text FROM notes WHERE id = $1", 2)
        assert (dict(row), tuple(row)) == ({"id": 2, "text": "b"}, (2, "b"))
        nothing = "SELECT text FROM notes WHERE id = 3"
        assert await ctx.db.fetch(nothing) == []
        assert await ctx.db.fetchrow(nothing) is None
        assert await ctx.db.fetchval(nothing) is None

    await complete(jobs, body)


@pytest.mark.parametrize("read", ["fetch", "fetchrow", "fetchval"])
async def test_a_write_through_a_read_is_refused_until_the_transaction_opens(jobs, notes, read):
    async def body(ctx):
        with pytest.raises(UsageError, match=r"begin\(\)"):
            await getattr(ctx.db, read)(f"{INSERT_NOTE} RETURNING id", "refused")
        await ctx.db.begin()
        await getattr(ctx.db, read)(f"{INSERT_NOTE} RETURNING id", "allowed")

    await complete(jobs, body)
    assert await notes() == ["allowed"]


@only_postgres
async def test_a_write_hidden_in_a_select_is_refused(database, jobs, notes):
    await database.execute(
        "CREATE FUNCTION sneak() RETURNS void LANGUAGE sql AS $$ INSERT INTO notes (text) VALUES ('a') $$"
    )
    record = await attempt(jobs, lambda ctx: ctx.db.fetchval("SELECT sneak()"))
    assert "begin()" in record.error
    assert await notes() == []


async def test_a_running_handler_holds_no_connection_or_transaction(database, connect, notes):
    jobs = await connect(pool_size=2)
    everyone = asyncio.Barrier(21)

    @jobs.handler
    async def linger(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, job.text)
        await ctx.db.fetchval(COUNT_NOTES)
        await everyone.wait()

    ids = await jobs.enqueue_many([Note(text="job")] * 20)
    async with working(jobs):
        await eventually(lambda: everyone.n_waiting == 20)
        async with database.transaction() as connection:
            if database.dialect == "postgres":
                await connection.execute("LOCK TABLE notes NOWAIT")
            await database.run(connection, INSERT_NOTE, "app")
        await everyone.wait()
        await finished(jobs, *ids)
    assert await notes() == ["app"] + ["job"] * 20


async def test_begin_flushes_the_buffer_and_gives_the_raw_connection(database, jobs, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "buffered")
        connection = await ctx.db.begin()
        assert await ctx.db.begin() is connection
        await database.run(connection, INSERT_NOTE, "raw")
        assert await ctx.db.fetchval(COUNT_NOTES) == 2
        assert await notes() == []
        ctx.db.add(INSERT_NOTE, "last")

    await complete(jobs, body)
    assert await notes() == ["buffered", "raw", "last"]


async def test_execute_runs_after_the_buffer_and_counts_rows(jobs, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "a")
        ctx.db.add(INSERT_NOTE, "b")
        assert await ctx.db.execute("UPDATE notes SET text = text || '!'") == 2
        assert await ctx.db.execute("DELETE FROM notes WHERE text = $1", "z") == 0
        assert await ctx.db.execute("WITH c AS (SELECT 'c' AS t) INSERT INTO notes (text) SELECT t FROM c") == 1
        assert await notes() == []

    await complete(jobs, body)
    assert await notes() == ["a!", "b!", "c"]


async def test_concurrent_calls_share_one_transaction(jobs, notes):
    async def body(ctx):
        await asyncio.gather(*(ctx.db.execute(INSERT_NOTE, str(n)) for n in range(5)))
        assert await asyncio.gather(*(ctx.db.fetchval(COUNT_NOTES) for _ in range(2))) == [5, 5]

    await complete(jobs, body)
    assert len(await notes()) == 5


async def test_save_inside_the_transaction_stays_uncommitted(connect, notes):
    async def body(ctx):
        await ctx.db.begin()
        ctx.db.add(INSERT_NOTE, "a")
        await ctx.db.save()
        assert await ctx.db.fetchval(COUNT_NOTES) == 1
        raise Undo

    assert "Undo" in (await attempt(await connect(save_outside_transaction="raise"), body)).error
    assert await notes() == []


@pytest.mark.parametrize(("check", "saved", "warnings"), [("warn", 4, 1), ("ignore", 4, 0), ("raise", 0, 0)])
async def test_save_outside_the_transaction_is_permanent_and_checked(connect, notes, caplog, check, saved, warnings):
    jobs = await connect(save_outside_transaction=check, max_attempts=2)

    @jobs.handler
    async def eager_saver(job: Note, ctx: Context):
        for _ in range(2):
            ctx.db.add(INSERT_NOTE, "saved")
            await ctx.db.save()
        ctx.db.add(INSERT_NOTE, "discarded")
        raise Undo

    record = await run(jobs, Note(text="a"))
    assert await notes() == ["saved"] * saved
    assert ("save" if check == "raise" else "Undo") in record.error
    if check != "raise":
        assert len(logged(caplog, "eager_saver", "save(")) == warnings


async def test_what_was_saved_is_not_written_again_on_return(connect, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "saved")
        await ctx.db.save()
        ctx.db.add(INSERT_NOTE, "rest")

    await complete(await connect(save_outside_transaction="ignore"), body)
    assert await notes() == ["saved", "rest"]


async def test_placeholders_may_come_in_any_order_or_repeat(jobs, notes):
    text = "$2 || $1 || $2 || '$1?'"

    async def body(ctx):
        assert await ctx.db.fetchval(f"SELECT {text}", "a", "b") == "bab$1?"
        ctx.db.add(f"INSERT INTO notes (text) VALUES ({text})", "c", "d")
        await ctx.db.execute(f"INSERT INTO notes (text) VALUES ({text})", "e", "f")

    await complete(jobs, body)
    assert await notes() == ["dcd$1?", "fef$1?"]


@only_sqlite
async def test_sqlite_takes_question_marks_and_binds_rich_values_as_text(jobs, notes):
    values = [UUID(int=1), Decimal("1.10"), date(2027, 1, 2), datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)]

    async def body(ctx):
        for value in values:
            assert await ctx.db.fetchval("SELECT typeof(?)", value) == "text"
            ctx.db.add("INSERT INTO notes (text) VALUES (?)", value)

    await complete(jobs, body)
    *plain, moment = await notes()
    assert plain == [str(UUID(int=1)), "1.10", "2027-01-02"]
    assert datetime.fromisoformat(moment) == values[-1]


@begun_or_not
async def test_raising_discards_and_retries(jobs, notes, begun):
    @jobs.handler
    async def flaky(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, f"attempt {ctx.attempt}")
        if begun:
            await ctx.db.begin()
        if ctx.attempt < 3:
            raise Undo

    assert (await run(jobs, Note(text="a"))).state == "completed"
    assert await notes() == ["attempt 3"]


@begun_or_not
async def test_cancel_job_discards_and_does_not_retry(jobs, notes, begun):
    @jobs.handler
    async def give_up(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, "a")
        ctx.enqueue_on_commit(Held(name="follow-up"))
        if begun:
            await ctx.db.begin()
        raise CancelJob("the order is gone")

    record = await run(jobs, Note(text="a"))
    assert (record.state, record.error, record.attempts) == ("cancelled", "the order is gone", 1)
    assert (await notes(), await jobs.count()) == ([], 1)


async def test_a_statement_that_fails_in_the_flush_undoes_those_before_it(jobs, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "a")
        ctx.db.add("INSERT INTO missing VALUES (1)")

    assert "missing" in (await attempt(jobs, body)).error
    assert await notes() == []


async def test_ctx_describes_the_run(jobs):
    async def body(ctx):
        return [ctx.id, ctx.attempt, ctx.lane, ctx.principal]

    record = await complete(jobs, body, lane=7)
    assert record.result == [record.id, 1, "7", None]


async def test_ctx_cannot_be_used_after_the_job_has_ended(jobs, notes):
    kept = []

    async def body(ctx):
        kept.append(ctx)

    await complete(jobs, body)
    [ctx] = kept
    for call in (lambda: ctx.db.add(INSERT_NOTE, "a"), lambda: ctx.enqueue_on_commit(Note(text="a"))):
        with pytest.raises(UsageError, match="ended"):
            call()
    for call in (ctx.db.begin, ctx.db.save, lambda: ctx.db.fetch("SELECT 1"), lambda: ctx.db.execute(INSERT_NOTE, "a")):
        with pytest.raises(UsageError, match="ended"):
            await call()


async def test_long_transactions_beyond_the_pool_all_finish_and_keep_their_leases(database, connect, notes):
    jobs = await connect(pool_size=4, lease=1.5)
    # SQLite runs them one at a time, so shorter ones take as long in all.
    seconds = 0.7 if database.dialect == "postgres" else 0.25

    @jobs.handler
    async def long(job: Note, ctx: Context):
        await ctx.db.execute(INSERT_NOTE, job.text)
        await asyncio.sleep(seconds)

    await jobs.enqueue_many([Note(text=str(n)) for n in range(10)])
    await run_all(jobs)
    assert [(record.state, record.attempts) for record in await jobs.find()] == [("completed", 1)] * 10
    assert len(await notes()) == 10


@pytest.mark.parametrize(
    ("statement", "changed"),
    [
        ("UPDATE notes SET text = 'x' RETURNING id", 2),
        ("/* why */ UPDATE notes SET text = 'x';", 2),
        ("INSERT INTO notes (id, text) VALUES (1, 'x') ON CONFLICT DO NOTHING", 0),
        ("INSERT INTO notes (id, text) VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET text = 'x'", 1),
        ("DELETE FROM notes", 2),
        ("SELECT * FROM notes", 0),
        ("CREATE TABLE other (id integer)", 0),
    ],
)
async def test_rows_changed_are_counted_alike_on_both_databases(jobs, notes, statement, changed):
    async def body(ctx):
        ctx.db.add("INSERT INTO notes (text) VALUES ('a'), ('b')", expect=2)
        return await ctx.db.execute(statement)

    assert (await complete(jobs, body)).result == changed


async def test_a_handler_may_recover_from_an_error_in_a_savepoint(jobs, notes):
    async def body(ctx):
        await ctx.db.execute(INSERT_NOTE, "before")
        with pytest.raises(Exception, match=r"(?i)null"):
            async with jobs.transaction() as tx:
                await tx.execute(INSERT_NOTE, "undone")
                await tx.execute(INSERT_NOTE, None)
        ctx.db.add(INSERT_NOTE, "after")

    await complete(jobs, body)
    assert await notes() == ["before", "after"]


async def test_a_savepoints_rollback_does_not_lose_what_was_buffered_before_it(jobs, notes):
    async def body(ctx):
        await ctx.db.begin()
        ctx.db.add(INSERT_NOTE, "buffered")
        with pytest.raises(Undo):
            async with jobs.transaction():
                await ctx.db.execute(INSERT_NOTE, "undone")
                raise Undo

    await complete(jobs, body)
    assert await notes() == ["buffered"]
