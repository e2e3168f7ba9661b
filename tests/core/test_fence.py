"""Only one run of a job can commit, and only all of its work."""

import asyncio

import pytest

from asyncjobs import CancelJob, Context, UnexpectedRowCount, UsageError
from tests.core.kit import INSERT_NOTE, Held, Note, Undo, attempt, finished, lose_lease, run, working, write_note
from tests.support.logs import logged
from tests.support.waiting import eventually, soon


@pytest.mark.parametrize("ending", ["returns", "begins", "raises", "cancels"])
async def test_a_stale_run_changes_nothing_and_is_warned_about(database, connect, notes, caplog, ending):
    jobs = await connect()

    @jobs.handler
    async def overtaken(job: Note, ctx: Context):
        await database.execute(f"UPDATE {database.table('jobs')} SET token = -1")
        ctx.db.add(INSERT_NOTE, "stale")
        ctx.enqueue_on_commit(Held(name="stale"))
        if ending == "begins":
            await ctx.db.begin()
        if ending in ("raises", "cancels"):
            raise Undo if ending == "raises" else CancelJob("stale")

    job_id = await jobs.enqueue(Note(text="a"))
    async with jobs.worker():
        await eventually(lambda: logged(caplog, job_id, "lease"))
    assert [(record.state, list(record.errors)) for record in await jobs.find()] == [("running", [])]
    assert await notes() == []


async def test_of_two_runs_of_one_job_only_the_newer_commits(database, connect, notes):
    older, newer = await connect(), await connect(lease=2)
    started, overtaken = asyncio.Event(), asyncio.Event()

    @older.handler
    async def slow(job: Note, ctx: Context):
        started.set()
        await overtaken.wait()
        ctx.db.add(INSERT_NOTE, "older")

    newer.handler(write_note)
    job_id = await older.enqueue(Note(text="newer"))
    async with older.worker(concurrency=1, shutdown_grace=10):
        await soon(started.wait())
        await lose_lease(database, job_id)
        async with working(newer):
            await finished(newer, job_id)
        overtaken.set()
    assert await notes() == ["newer"]


async def test_what_a_handler_commits_itself_is_permanent_and_the_rest_is_still_fenced(database, jobs, notes, caplog):
    @jobs.handler
    async def commits(job: Note, ctx: Context):
        connection = await ctx.db.begin()
        await database.run(connection, INSERT_NOTE, f"{job.text}: own")
        await connection.execute("COMMIT")
        ctx.db.add(INSERT_NOTE, f"{job.text}: rest")
        if job.text == "stale":
            await database.execute(f"UPDATE {database.table('jobs')} SET token = -1")

    assert (await run(jobs, Note(text="fresh"))).attempts == 1
    job_id = await jobs.enqueue(Note(text="stale"))
    async with jobs.worker():
        await eventually(lambda: logged(caplog, job_id, "lease"))
    assert await notes() == ["fresh: own", "fresh: rest", "stale: own"]


@pytest.mark.parametrize("begins_again", [False, True])
async def test_a_transaction_that_the_handler_rolled_back_is_no_success(jobs, notes, begins_again):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "first half")
        connection = await ctx.db.begin()
        await connection.execute("ROLLBACK")
        if begins_again:
            await connection.execute("BEGIN")
        ctx.db.add(INSERT_NOTE, "second half")

    assert (await attempt(jobs, body)).state == "dead"
    assert await notes() == []


async def test_a_transaction_that_the_handler_left_aborted_is_no_success(database, jobs, notes):
    conflict = "OR ROLLBACK" if database.dialect == "sqlite" else ""

    async def body(ctx):
        await ctx.db.execute(INSERT_NOTE, "a")
        with pytest.raises(Exception, match=r"(?i)null"):
            await ctx.db.execute(f"INSERT {conflict} INTO notes (text) VALUES (NULL)")

    assert (await attempt(jobs, body)).state == "dead"
    assert await notes() == []


async def test_a_flush_error_that_the_handler_swallows_still_fails_the_attempt(jobs, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "a")
        ctx.db.add("DELETE FROM notes WHERE text = 'z'", expect=1)
        with pytest.raises(UnexpectedRowCount):
            await ctx.db.begin()

    assert "UnexpectedRowCount" in (await attempt(jobs, body)).error
    assert await notes() == []


async def test_a_refused_save_fails_the_attempt_even_if_the_handler_swallows_it(connect, notes):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, "a")
        with pytest.raises(UsageError, match="save"):
            await ctx.db.save()

    assert "save" in (await attempt(await connect(save_outside_transaction="raise"), body)).error
    assert await notes() == []


async def test_a_stale_run_cannot_save(database, connect, notes, caplog):
    jobs = await connect(save_outside_transaction="ignore")

    @jobs.handler
    async def overtaken(job: Note, ctx: Context):
        await database.execute(f"UPDATE {database.table('jobs')} SET token = -1")
        ctx.db.add(INSERT_NOTE, "stale")
        await ctx.db.save()

    job_id = await jobs.enqueue(Note(text="a"))
    async with jobs.worker():
        await eventually(lambda: logged(caplog, job_id, "lease"))
    assert await notes() == []


@pytest.mark.parametrize("statement", ["COMMIT", "INSERT INTO notes (text) VALUES ('b'); COMMIT"])
@pytest.mark.parametrize("call", ["add", "execute", "fetch"])
async def test_no_statement_given_to_the_unit_of_work_commits_early(jobs, notes, call, statement):
    async def body(ctx):
        await ctx.db.execute(INSERT_NOTE, "a")
        if call == "add":
            ctx.db.add(statement)
            await ctx.db.save()
        else:
            await getattr(ctx.db, call)(statement)
        raise Undo

    assert (await attempt(jobs, body)).state == "dead"
    assert await notes() == []


async def test_a_statement_that_ends_the_read_only_transaction_writes_nothing(jobs, notes):
    async def body(ctx):
        await ctx.db.fetch("COMMIT; INSERT INTO notes (text) VALUES ('a')")

    assert (await attempt(jobs, body)).state == "dead"
    assert await notes() == []
