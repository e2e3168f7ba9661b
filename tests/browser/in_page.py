"""Checks that run under Pyodide, in Chromium. Each gets a `Jobs` and the URL of an empty database."""

import asyncio
import importlib.util
import re
import sqlite3
from contextlib import contextmanager

import js
from pyodide.code import run_js

import asyncjobs
from asyncjobs import ConfigurationError, Context, DatabaseUnavailable, Job, Jobs, UsageError
from asyncjobs._store.catalog import _sources
from asyncjobs._store.sqlite.binding import split

INSERT = "INSERT INTO notes VALUES ($1)"


class Note(Job, hold_lane=True):
    text: str


async def run(name):
    jobs = Jobs(poll_interval=0.05, base_retry_delay=0.01, max_retry_delay=0.05)
    async with asyncio.timeout(60):
        await globals()[f"check_{name}"](jobs, f"browser://{name}")


async def with_notes(connection):
    await connection.execute("CREATE TABLE IF NOT EXISTS notes (text)")


async def notes(jobs):
    async with jobs.transaction() as tx:
        assert await tx.fetchval("PRAGMA integrity_check") == "ok"
        return [row["text"] for row in await tx.fetch("SELECT text FROM notes ORDER BY rowid")]


async def texts(jobs):
    return [record.payload["text"] for record in await jobs.find()]


async def drain(jobs):
    async with jobs.worker() as worker:
        await worker.drain()


@contextmanager
def raises(error_type, message):
    try:
        yield
    except error_type as error:
        assert message in str(error), error
    else:
        raise AssertionError(f"{error_type.__name__} was not raised")


@contextmanager
def around_each_put(code):
    """Run JavaScript before each IndexedDB put, with the store as `this` and `puts` counting from 1."""
    tally = run_js(f"""(() => {{
        const {{put}} = IDBObjectStore.prototype;
        const tally = {{puts: 0, restore() {{ IDBObjectStore.prototype.put = put }}}};
        IDBObjectStore.prototype.put = function (...args) {{
            const puts = ++tally.puts;
            {code};
            return put.apply(this, args);
        }};
        return tally;
    }})()""")
    try:
        yield tally
    finally:
        tally.restore()


async def check_the_install_has_no_other_driver(jobs, url):
    assert [name for name in ("asyncpg", "aiosqlite", "click", "rich") if importlib.util.find_spec(name)] == []


async def check_urls_that_cannot_work_are_refused(jobs, url):
    for other in ("sqlite:///app.db", "postgresql://localhost/app"):
        with raises(ConfigurationError, "write browser://NAME"):
            await jobs.connect(other).__aenter__()


async def check_this_sqlite_compiles_every_statement(jobs, url):
    async with jobs.connect(url), jobs.transaction() as tx:
        catalog = jobs._app.store.driver.catalog
        for name, source in _sources("sqlite").items():
            script = catalog.render(name, dict.fromkeys(source.conditions, True))
            script = re.sub(r"\{(mark|number)\}", "1", script)
            for statement in split(script, tuple(re.findall(r"\{row\.(\w+)\}", script))):
                if not statement.startswith("PRAGMA"):  # these take effect as they are compiled
                    arguments = dict.fromkeys(re.findall(r":(\w+)", statement))
                    assert await tx.connection.execute_fetchall(f"EXPLAIN {statement}", arguments), name


async def check_lanes_retries_schedules_and_steering(jobs, url):
    @jobs.handler
    async def write(job: Note, ctx: Context):
        ctx.db.add(INSERT, job.text)
        if job.text == "1" and ctx.attempt == 1:
            raise RuntimeError("not yet")
        if job.text == "2":
            ctx.enqueue_on_commit(Note(text="3"), lane="a")
        if job.text == "endless":
            await asyncio.Event().wait()
        return await ctx.db.fetchval("SELECT count(*) FROM notes")

    async with jobs.connect(url, init=with_notes):
        ids = await jobs.enqueue_many([Note(text=text) for text in "012"], lane="a")
        assert await jobs.enqueue(Note(text="2"), delay="1h", key="k")
        assert await jobs.enqueue(Note(text="2"), delay="1h", key="k") is None
        assert [lane.name for lane in await jobs.lanes()] == ["a"]
        await drain(jobs)
        assert await notes(jobs) == ["0", "1", "2", "3"]
        assert (await jobs.get(ids[1])).attempts == 2
        assert (await jobs.get(ids[2])).result == 2

        jobs.schedule(Note(text="tick"), asyncjobs.daily("03:00"), timezone="Europe/Oslo", immediately=True)
        async with jobs.worker() as worker:
            await worker.drain()
            endless = await jobs.enqueue(Note(text="endless"))
            while (await jobs.get(endless)).state != "running":
                pass
            assert await jobs.cancel(endless)
            assert (await jobs.wait(endless)).state == "cancelled"
            assert worker.healthy
        assert (await notes(jobs))[4:] == ["tick"]
        stats = (await jobs.stats())["default"]
        assert (stats.waiting, stats.completed, stats.cancelled) == (1, 5, 1)


async def check_readers_neither_see_nor_wait_for_a_handlers_transaction(jobs, url):
    written, seen = asyncio.Event(), asyncio.Event()

    class Look(Job):
        pass

    @jobs.handler
    async def write(job: Note, ctx: Context):
        connection = await ctx.db.begin()
        # More than SQLite's cache holds, so that the pages reach the log before they are committed.
        await connection.executemany("INSERT INTO notes VALUES (?)", [("x" * 4000,)] * 1000)
        await jobs.enqueue(Note(text="never"), delay="1h")
        written.set()
        await seen.wait()
        raise asyncjobs.CancelJob("undo")

    @jobs.handler
    async def look(job: Look, ctx: Context):
        await written.wait()
        try:
            with raises(UsageError, "fetch only reads"):
                await ctx.db.fetch("DELETE FROM notes")
            return [await ctx.db.fetchval("SELECT count(*) FROM notes"), await jobs.count()]
        finally:
            seen.set()

    async with jobs.connect(url, init=with_notes):
        looking, _ = await jobs.enqueue_many([Look(), Note(text="")])
        await drain(jobs)
        assert (await jobs.get(looking)).result == [0, 2]
    async with jobs.connect(url):
        assert (await notes(jobs), await jobs.count()) == ([], 2)


async def check_the_raw_connection_takes_aiosqlites_calls(jobs, url):
    async def init(connection):
        await connection.executescript("PRAGMA journal_mode = DELETE; CREATE TABLE IF NOT EXISTS notes (text)")
        await connection.create_function("shout", 1, str.upper)

    @jobs.handler
    async def write(job: Note, ctx: Context):
        connection = await ctx.db.begin()
        cursor = await connection.execute("INSERT INTO notes VALUES (shout(:text))", {"text": job.text})
        assert (cursor.rowcount, cursor.lastrowid) == (1, 1)
        async with connection.cursor() as cursor:
            await cursor.executemany("INSERT INTO notes VALUES (?)", ["b", "c", "d"])
        connection.row_factory = sqlite3.Row
        async with connection.execute("SELECT text FROM notes") as cursor:
            assert cursor.description[0][0] == "text"
            rows = [await cursor.fetchone(), *await cursor.fetchmany(2), *[row async for row in cursor]]
            assert await cursor.fetchall() == []
        await jobs.enqueue(Note(text="borrowed"), connection=connection, delay="1h")
        return [row["text"] for row in rows]

    async with jobs.connect(url, init=init):
        id = await jobs.enqueue(Note(text="a"))
        async with jobs.worker():
            assert (await jobs.wait(id)).result == ["A", "b", "c", "d"]
        with raises(ZeroDivisionError, ""):
            async with jobs.transaction() as tx:
                await tx.connection.executescript("INSERT INTO notes VALUES ('e'); PRAGMA wal_checkpoint(TRUNCATE)")
                await tx.connection.execute("INSERT INTO notes VALUES ('undone')")
                raise ZeroDivisionError
    async with jobs.connect(url):
        assert (await notes(jobs), await texts(jobs)) == (["A", "b", "c", "d", "e"], ["a", "borrowed"])


async def check_an_enqueue_returns_only_once_it_is_stored(jobs, url):
    js.stored = False
    async with jobs.connect(url):
        with around_each_put(
            "this.transaction.addEventListener('complete', () => stored = this.transaction.durability)"
        ):
            await jobs.enqueue(Note(text="a"))
            assert js.stored == "strict"


async def check_a_storage_failure_is_an_error_and_keeps_what_came_before(jobs, url):
    failures = {
        "QuotaExceededError": "if (puts == 3) throw Object.assign(new Error('full'), {name: 'QuotaExceededError'})",
        "AbortError": "if (puts == 3) this.get(0).onsuccess = () => this.transaction.abort()",
    }
    kept = []
    for name, failure in failures.items():
        async with jobs.connect(url, init=with_notes):
            await jobs.enqueue(Note(text=name))
            kept.append(name)
            with around_each_put(failure), raises(DatabaseUnavailable, f"could not store a commit to {url} ({name}"):
                await jobs.enqueue(Note(text="lost"))
            for call in (jobs.count, lambda: jobs.enqueue(Note(text="refused"))):
                with raises(DatabaseUnavailable, "connect again"):
                    await call()
        async with jobs.connect(url):
            assert (await notes(jobs), await texts(jobs)) == ([], kept)


async def check_a_commit_costs_no_more_in_a_large_file_and_the_file_can_shrink(jobs, url):
    async def puts_of_an_enqueue():
        with around_each_put("") as tally:
            await jobs.enqueue(Note(text="a"))
        return tally.puts

    async with jobs.connect(url, init=with_notes):
        when_small = await puts_of_an_enqueue()
        async with jobs.transaction() as tx:
            await tx.execute(INSERT, "x" * 2_000_000)
        assert 0 < await puts_of_an_enqueue() <= when_small
    async with jobs.connect(url):
        assert await notes(jobs) == ["x" * 2_000_000]
        async with jobs.transaction() as tx:
            await tx.connection.executescript("DELETE FROM notes; VACUUM")
    async with jobs.connect(url):
        assert (await notes(jobs), await texts(jobs)) == ([], ["a", "a"])


async def check_an_owner_that_lost_its_lock_cannot_write(jobs, url):
    async with jobs.connect(url):
        await jobs.enqueue(Note(text="kept"))
        name = url.replace("browser://", "asyncjobs:")
        await run_js("(name) => navigator.locks.request(name, {steal: true}, () => {})")(name)
        async with Jobs().connect(url) as heir:
            with raises(DatabaseUnavailable, "could not store"):
                await jobs.enqueue(Note(text="lost"))
            await heir.enqueue(Note(text="heir's"))
    async with jobs.connect(url):
        assert await texts(jobs) == ["kept", "heir's"]


async def check_a_cancelled_connect_leaves_the_database_free(jobs, url):
    async def connect():
        async with jobs.connect(url):
            await asyncio.Event().wait()

    for turns in range(0, 60, 3):
        task = asyncio.create_task(connect())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), task.exception()
    async with jobs.connect(url):
        assert await jobs.enqueue(Note(text="a")) == 1


async def check_the_test_kit_works(jobs, url):
    @jobs.handler
    async def write(job: Note, ctx: Context):
        ctx.db.add(INSERT, job.text)

    async with asyncjobs.testing.fake(jobs, init=with_notes) as queue:
        await jobs.enqueue(Note(text="a"), delay="1h")
        assert await queue.enqueued() == [Note(text="a")]
        assert await queue.run() == 1
        assert await notes(jobs) == ["a"]
