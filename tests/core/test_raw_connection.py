"""What an app may do with the driver's connection that `ctx.db.begin()` and `tx.connection` give it."""

from contextlib import suppress

import pytest

from asyncjobs import Context
from tests.core.kit import COUNT_NOTES, INSERT_NOTE, Note, Undo, attempt, complete, run, write_note
from tests.support.marks import only_postgres, only_sqlite


async def use_savepoints_and_a_cursor(connection):
    async with connection.transaction():
        await connection.execute(INSERT_NOTE, "kept")
    with suppress(Undo):
        async with connection.transaction():
            await connection.execute(INSERT_NOTE, "undone")
            raise Undo
    assert [row["text"] async for row in connection.cursor("SELECT text FROM notes")] == ["kept"]


@only_postgres
async def test_asyncpgs_own_savepoints_and_cursors_work_in_a_handler(jobs, notes):
    async def body(ctx):
        await use_savepoints_and_a_cursor(await ctx.db.begin())
        assert await notes() == []

    await complete(jobs, body)
    assert await notes() == ["kept"]


@only_postgres
async def test_asyncpgs_own_savepoints_and_cursors_work_in_a_transaction(jobs, notes):
    async with jobs.transaction() as tx:
        await use_savepoints_and_a_cursor(tx.connection)
        assert await notes() == []
    assert await notes() == ["kept"]


@only_postgres
@pytest.mark.parametrize("setting", ["SET search_path = ''", "SET ROLE pg_monitor"])
async def test_a_handlers_settings_hinder_no_later_job(connect, notes, setting):
    jobs = await connect(pool_size=2, max_attempts=1)
    jobs.handler(write_note)

    async def body(ctx):
        await (await ctx.db.begin()).execute(f"{setting}; COMMIT")

    await attempt(jobs, body)
    for text in "abc":
        await run(jobs, Note(text=text))
    assert await notes() == ["a", "b", "c"]


@only_sqlite
@pytest.mark.parametrize("fails", [False, True], ids=["returns", "raises"])
async def test_a_cursor_left_open_hinders_no_later_write(database, jobs, notes, fails):
    await database.execute("INSERT INTO notes (text) VALUES ('a'), ('b'), ('c')")
    cursors = []

    async def body(ctx):
        cursors.append(await (await ctx.db.begin()).execute("SELECT text FROM notes"))
        await cursors[0].fetchone()
        if fails:
            raise Undo

    jobs.handler(write_note)
    assert (await attempt(jobs, body)).state == ("dead" if fails else "completed")
    await database.execute(INSERT_NOTE, "another connection's")
    assert (await run(jobs, Note(text="later"))).attempts == 1


@only_sqlite
async def test_a_row_factory_set_by_a_handler_reaches_nobody_else(jobs, notes):
    async def body(ctx):
        connection = await ctx.db.begin()
        connection.row_factory = lambda cursor, row: {"row": row}

    jobs.handler(write_note)
    await complete(jobs, body)
    await run(jobs, Note(text="later"))
    async with jobs.transaction() as tx:
        assert await tx.fetchval(COUNT_NOTES) == 1
        assert (await tx.connection.execute_fetchall(COUNT_NOTES))[0][0] == 1


async def test_a_handler_that_closes_its_connection_fails_only_that_attempt(jobs, notes):
    @jobs.handler
    async def close(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, f"attempt {ctx.attempt}")
        connection = await ctx.db.begin()
        if ctx.attempt == 1:
            await connection.close()

    assert (await run(jobs, Note(text="a"))).state == "completed"
    assert await notes() == ["attempt 2"]
