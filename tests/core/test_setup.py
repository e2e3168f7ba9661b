import asyncio
import json

import asyncpg
import pytest

from asyncjobs import CancelJob, ConfigurationError, Context, Job, Jobs, UsageError
from tests.core.kit import INSERT_NOTE, SESSION_SETTINGS, Held, Note, Undo, complete, run, run_all, write_note
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import fast_jobs
from tests.support.waiting import PATIENCE, soon


async def test_an_order_becomes_an_invoice_with_default_settings(database):
    await database.execute("CREATE TABLE orders (id integer, total integer)")
    await database.execute("CREATE TABLE invoices (order_id integer, total integer)")
    await database.execute("INSERT INTO orders VALUES (7, 120)")
    jobs = Jobs()

    class CreateInvoice(Job):
        order_id: int

    @jobs.handler
    async def create_invoice(job: CreateInvoice, ctx: Context) -> None:
        total = await ctx.db.fetchval("SELECT total FROM orders WHERE id = $1", job.order_id)
        if total is None:
            raise CancelJob(f"order {job.order_id} is gone")
        ctx.db.add("INSERT INTO invoices VALUES ($1, $2)", job.order_id, total)

    async with jobs.connect(database.url), jobs.worker():
        found = await jobs.wait(await jobs.enqueue(CreateInvoice(order_id=7), lane="customer:42"), timeout=PATIENCE)
        gone = await jobs.wait(await jobs.enqueue(CreateInvoice(order_id=8), lane="customer:42"), timeout=PATIENCE)

    assert (found.state, gone.state, gone.error) == ("completed", "cancelled", "order 8 is gone")
    assert await database.fetch("SELECT * FROM invoices") == [(7, 120)]


@pytest.mark.parametrize(
    ("database", "scheme", "query"),
    [
        ("postgres", "postgres", ""),
        ("postgres", "postgresql+asyncpg", "ssl=prefer"),
        ("postgres", "postgresql+psycopg", "sslmode=prefer"),
        ("sqlite", "sqlite+aiosqlite", ""),
    ],
    indirect=["database"],
)
async def test_sqlalchemy_spellings_reach_the_same_database(database, jobs, scheme, query):
    url = f"{scheme}:{database.url.partition(':')[2]}"
    other = fast_jobs()
    async with other.connect(f"{url.partition('?')[0]}?{query}" if query else url):
        job_id = await other.enqueue(Note(text="a"))
    assert (await jobs.get(job_id)).payload == {"text": "a"}


async def test_the_database_comes_from_the_environment(database, jobs, monkeypatch):
    monkeypatch.setenv("ASYNCJOBS_DATABASE", database.url)
    other = fast_jobs()
    async with other.connect():
        await other.enqueue(Note(text="a"))
    assert await jobs.count() == 1


async def test_a_given_database_wins_over_the_environment(database, connect, monkeypatch, tmp_path):
    monkeypatch.setenv("ASYNCJOBS_DATABASE", f"sqlite:///{tmp_path}/other.db")
    await connect()
    assert database.table("jobs") in await database.tables()
    assert not (tmp_path / "other.db").exists()


async def test_connecting_to_nothing_names_the_variable():
    with pytest.raises(ConfigurationError, match="ASYNCJOBS_DATABASE"):
        async with Jobs().connect():
            pass


def test_making_a_queue_touches_no_database(sqlite, monkeypatch):
    monkeypatch.setenv("ASYNCJOBS_DATABASE", sqlite.url)
    Jobs().handler(write_note)
    assert not sqlite.path.exists()


@pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda jobs: jobs.enqueue(Note(text="a")), id="enqueue"),
        pytest.param(lambda jobs: jobs.enqueue_many([Note(text="a")]), id="enqueue_many"),
        pytest.param(lambda jobs: jobs.transaction().__aenter__(), id="transaction"),
        pytest.param(lambda jobs: jobs.worker().run(), id="worker"),
        pytest.param(lambda jobs: jobs.get(1), id="get"),
        pytest.param(lambda jobs: jobs.find(), id="find"),
        pytest.param(lambda jobs: jobs.count(), id="count"),
        pytest.param(lambda jobs: jobs.wait(1), id="wait"),
    ],
)
async def test_use_before_connect_says_so(use):
    with pytest.raises(UsageError, match="connect"):
        await use(Jobs())


async def test_a_closed_queue_refuses_work_until_it_is_connected_again(database, notes):
    jobs = fast_jobs()
    jobs.handler(write_note)
    async with jobs.connect(database.url):
        await jobs.enqueue(Note(text="kept"))
    with pytest.raises(UsageError, match="connect"):
        await jobs.enqueue(Note(text="refused"))
    async with jobs.connect(database.url):
        await run_all(jobs)
    assert await notes() == ["kept"]


async def test_closing_leaves_no_task_behind(database, notes):
    before = asyncio.all_tasks()
    jobs = fast_jobs()
    jobs.handler(write_note)
    async with jobs.connect(database.url):
        await run(jobs, Note(text="a"))
    assert asyncio.all_tasks() == before


@only_postgres
async def test_the_apps_pool_is_neither_closed_nor_reconfigured(database, notes):
    async def never_reset(connection):
        pass

    async def describe(pool):
        async with pool.acquire() as first, pool.acquire() as second, pool.acquire() as third:
            return [
                (
                    await connection.fetch(SESSION_SETTINGS),
                    await connection.fetchval("SELECT '{}'::jsonb"),
                    await connection.fetch("SELECT pg_listening_channels()"),
                )
                for connection in (first, second, third)
            ]

    jobs = fast_jobs()
    jobs.handler(write_note)
    async with asyncpg.create_pool(database.url, min_size=3, max_size=3, reset=never_reset) as pool:
        before = await describe(pool)
        async with jobs.connect(pool):
            await run(jobs, Note(text="a"))
        assert await describe(pool) == before
    assert await notes() == ["a"]


async def test_init_prepares_every_connection_that_runs_the_apps_sql(database, notes):
    async def init(connection):
        if database.dialect == "sqlite":
            await connection.create_function("flavour", 0, lambda: "mint")
        else:
            await connection.execute("CREATE FUNCTION pg_temp.flavour() RETURNS text RETURN 'mint'")

    flavour = "flavour()" if database.dialect == "sqlite" else "pg_temp.flavour()"

    async def body(ctx):
        assert await ctx.db.fetchval(f"SELECT {flavour}") == "mint"
        async with jobs.transaction() as tx:
            assert await tx.fetchval(f"SELECT {flavour}") == "mint"
        ctx.db.add(f"INSERT INTO notes (text) VALUES ({flavour})")

    jobs = fast_jobs()
    async with jobs.connect(database.url, init=init):
        await complete(jobs, body)
    assert await notes() == ["mint"]


@only_postgres
@pytest.mark.parametrize("name", ["application_name", "app.flavour"])
async def test_what_init_has_set_outlasts_the_apps_transactions(database, name):
    async def init(connection):
        await connection.execute(f"SET {name} = 'mint'")

    async with fast_jobs(pool_size=1).connect(database.url, init=init) as jobs:
        for _ in range(2):
            async with jobs.transaction() as tx:
                assert await tx.fetchval("SELECT current_setting($1)", name) == "mint"
                await tx.execute(f"SET {name} = 'liquorice'")


@only_postgres
async def test_the_apps_json_codec_serves_its_sql_and_leaves_payloads_alone(database, notes):
    async def init(connection):
        for name in ("json", "jsonb"):
            await connection.set_type_codec(name, schema="pg_catalog", encoder=json.dumps, decoder=json.loads)

    jobs = fast_jobs()

    @jobs.handler
    async def echo(job: Note, ctx: Context):
        if ctx.attempt == 1:
            raise ValueError("once")
        return await ctx.db.fetchval("SELECT $1::jsonb", {"echo": job.text})

    async with jobs.connect(database.url, init=init):
        record = await run(jobs, Note(text="a"))
    assert (record.payload, record.result, len(record.errors)) == ({"text": "a"}, {"echo": "a"}, 1)


@pytest.mark.parametrize("settings", [{}, {"schema": "billing"}], ids=["default", "named"])
async def test_all_tables_live_under_the_schema_name(database, connect, settings):
    await connect(**settings)
    names = await database.tables()
    assert {database.table("jobs", **settings), database.table("history", **settings)} <= set(names)
    assert all(name.startswith(database.table("", **settings)) for name in names)


async def test_each_schema_is_a_queue_of_its_own(connect, notes):
    first, second = await connect(), await connect(schema="second")
    second.handler(write_note)
    await first.enqueue(Note(text="same"), lane="x", unless_waiting=True)
    await second.enqueue(Note(text="same"), lane="x", unless_waiting=True)
    await run_all(second)
    assert [record.state for record in await first.find()] == ["waiting"]
    assert [record.state for record in await second.find()] == ["completed"]


@only_sqlite
async def test_sqlite_runs_with_durable_settings(jobs):
    async def body(ctx):
        connection = await ctx.db.begin()
        names = ("journal_mode", "foreign_keys", "synchronous", "busy_timeout")
        return [(await connection.execute_fetchall(f"PRAGMA {name}"))[0][0] for name in names]

    *settings, busy_timeout = (await complete(jobs, body)).result
    assert settings == ["wal", 1, 2]
    assert busy_timeout > 0


@only_postgres
async def test_the_pool_size_bounds_the_apps_transactions(connect, notes):
    jobs = await connect(pool_size=3)

    async def write(number):
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, str(number))
            return await tx.fetchval("SELECT pg_backend_pid() FROM pg_sleep(0.01)")

    assert len(set(await asyncio.gather(*map(write, range(20))))) <= 3
    assert len(await notes()) == 20


async def every_kind_of_work(jobs):
    @jobs.handler
    async def work(job: Note, ctx: Context):
        await ctx.db.fetchval("SELECT 1")
        if job.text == "begun":
            await ctx.db.begin()
            await jobs.get(ctx.id)
        await jobs.enqueue(Held(name="a"), unless_waiting=True)
        ctx.db.add(INSERT_NOTE, job.text)

    async with jobs.transaction():
        await jobs.enqueue_many(
            [Note(text=text).using(lane=n % 3 or None) for n in range(9) for text in ("a", "begun")]
        )
    await soon(run_all(jobs))
    return {(record.state, record.attempts) for record in await jobs.find(kind="Note")}


async def test_a_pool_of_one_is_enough(connect, notes):
    assert await every_kind_of_work(await connect(pool_size=1)) == {("completed", 1)}


@only_postgres
async def test_a_pool_of_the_apps_needs_two_connections_for_a_worker(database, notes):
    jobs = fast_jobs()
    async with asyncpg.create_pool(database.url, min_size=1, max_size=1) as pool, jobs.connect(pool):
        with pytest.raises(ConfigurationError, match="max_size"):
            await run_all(jobs)
    async with asyncpg.create_pool(database.url, min_size=1, max_size=2) as pool, jobs.connect(pool):
        assert await every_kind_of_work(jobs) == {("completed", 1)}


def test_one_queue_serves_one_event_loop_after_another(database):
    jobs = fast_jobs()

    @jobs.handler
    async def echo(job: Note):
        return job.text

    async def main(text):
        async with jobs.connect(database.url):
            return (await run(jobs, Note(text=text))).result

    assert [asyncio.run(main(text)) for text in "ab"] == ["a", "b"]


@pytest.mark.parametrize("schema", ["order", "select", "x" * 40])
async def test_an_awkward_schema_name_works_or_is_refused(connect, notes, schema):
    try:
        jobs = await connect(schema=schema)
    except ConfigurationError as refusal:
        assert "schema" in str(refusal)
    else:
        assert await every_kind_of_work(jobs) == {("completed", 1)}


async def test_an_error_in_init_is_raised_by_connect(database):
    async def init(connection):
        raise Undo

    with pytest.raises(Undo):
        async with asyncio.timeout(PATIENCE), fast_jobs().connect(database.url, init=init):
            pass
