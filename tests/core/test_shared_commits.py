"""Jobs that end together may share a commit, which none of them may be able to tell."""

import asyncio

import pytest

from asyncjobs import Context, Job
from tests.core.kit import INSERT_NOTE, finished, statements_of, working
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import reaches


class Script(Job, max_attempts=1):
    name: str
    statements: tuple[str, ...] = ()


class Solitary(Script, commit_alone=True):
    pass


def healthy(count):
    return [Script(name=f"healthy {n}") for n in range(count)]


async def enqueue_together(jobs, scripts):
    """Enqueue jobs that each write their name, then their statements, and that all return in the same instant."""
    together = asyncio.Barrier(len(scripts))

    async def play(job, ctx):
        ctx.db.add(INSERT_NOTE, job.name)
        for statement in job.statements:
            ctx.db.add(statement)
        await together.wait()

    @jobs.handler
    async def script(job: Script, ctx: Context):
        await play(job, ctx)

    @jobs.handler
    async def solitary(job: Solitary, ctx: Context):
        await play(job, ctx)

    return await jobs.enqueue_many(scripts)


async def completed_together(jobs, scripts):
    """Run them, and return the sorted names of those that completed."""
    ids = await enqueue_together(jobs, scripts)
    async with working(jobs):
        return sorted(record.payload["name"] for record in await finished(jobs, *ids) if record.state == "completed")


async def assert_fails_alone(jobs, notes, *statements):
    good = healthy(12)
    bad = Script(name="bad", statements=statements)
    completed = await completed_together(jobs, [*good[:3], bad, *good[3:9], bad, *good[9:]])
    assert completed == sorted(await notes()) == sorted(job.name for job in good)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO notes (text) VALUES (NULL)",
        "INSERT INTO missing VALUES (1)",
        "INSERT nonsense",
        "INSERT INTO notes (text) VALUES ($1)",
    ],
    ids=["constraint", "missing table", "syntax", "missing argument"],
)
async def test_a_failing_statement_fails_only_its_own_job(jobs, notes, statement):
    await assert_fails_alone(jobs, notes, statement)


@only_sqlite
async def test_a_statement_that_rolls_back_the_transaction_fails_only_its_own_job(jobs, notes):
    await assert_fails_alone(jobs, notes, "INSERT OR ROLLBACK INTO notes (text) VALUES (NULL)")


@pytest.fixture
async def family(database):
    await database.execute("CREATE TABLE parents (id integer PRIMARY KEY)")
    await database.execute("CREATE TABLE children (parent integer REFERENCES parents DEFERRABLE INITIALLY DEFERRED)")


async def test_a_deferred_constraint_fails_only_its_own_job(jobs, notes, family):
    await assert_fails_alone(jobs, notes, "INSERT INTO children VALUES (1)")


async def test_a_job_may_satisfy_its_own_deferred_constraint_later(jobs, notes, family):
    scripts = [
        Script(name=str(n), statements=(f"INSERT INTO children VALUES ({n})", f"INSERT INTO parents VALUES ({n})"))
        for n in range(5)
    ]
    assert await completed_together(jobs, scripts) == list("01234")


async def test_of_two_jobs_that_conflict_exactly_one_commits(jobs, notes, family):
    rivals = [Script(name=name, statements=("INSERT INTO parents VALUES (1)",)) for name in ("rival a", "rival b")]
    completed = await completed_together(jobs, rivals + healthy(5))
    assert completed == sorted(await notes())
    assert [name.split()[0] for name in completed] == ["healthy"] * 5 + ["rival"]


class Spend(Job, max_attempts=1):
    account: int


async def spend_together(database, jobs, accounts, ending=""):
    """Each job expects to change one row. Accounts 0 to 9 have one, 10 has two, and the others none."""
    await database.execute("CREATE TABLE accounts (id integer, spent integer DEFAULT 0)")
    await database.execute("INSERT INTO accounts (id) VALUES " + ", ".join(f"({n})" for n in [*range(11), 10]))
    together = asyncio.Barrier(len(accounts))

    @jobs.handler
    async def spend(job: Spend, ctx: Context):
        ctx.db.add(f"UPDATE accounts SET spent = spent + 1 WHERE id = $1{ending}", job.account, expect=1)
        await together.wait()

    ids = await jobs.enqueue_many([Spend(account=account) for account in accounts])
    async with working(jobs):
        return await finished(jobs, *ids)


endings = pytest.mark.parametrize("ending", ["", ";", " RETURNING id", " -- a comment"])


@endings
async def test_jobs_whose_expectations_hold_share_one_commit(database, jobs, monkeypatch, ending):
    names = statements_of(jobs, monkeypatch)
    assert {record.state for record in await spend_together(database, jobs, range(10), ending)} == {"completed"}
    assert names.count("complete") == 1


@endings
@pytest.mark.parametrize("wrong", [[99], [10], [99, 10]], ids=["too few", "too many", "right in total"])
async def test_an_unmet_expectation_fails_only_its_own_job(database, jobs, wrong, ending):
    records = await spend_together(database, jobs, [0, 1, 2, *wrong, 3, 4, 5], ending)
    failures = {record.payload["account"]: record.error.partition(":")[0] for record in records if record.errors}
    assert failures == dict.fromkeys(wrong, "UnexpectedRowCount")
    assert await database.fetch("SELECT id, spent FROM accounts WHERE spent > 0 ORDER BY id") == [
        (account, 1) for account in range(6)
    ]


async def test_each_jobs_statements_run_without_a_neighbours_between_them(database, jobs, notes):
    await database.execute("CREATE TABLE counter AS SELECT 0 AS value")
    await database.execute("CREATE TABLE tickets (number integer)")
    statements = ("UPDATE counter SET value = value + 1", "INSERT INTO tickets SELECT value FROM counter")
    await completed_together(jobs, [Script(name=str(n), statements=statements) for n in range(20)])
    assert await database.column("SELECT number FROM tickets ORDER BY 1") == list(range(1, 21))


@only_postgres
async def test_a_job_that_waits_for_a_lock_holds_up_no_neighbour_and_is_not_charged(database, jobs, notes):
    await database.execute("CREATE TABLE counter AS SELECT 0 AS value")
    blocked = Script(name="blocked", statements=("UPDATE counter SET value = value + 1",))
    first, *neighbours = await enqueue_together(jobs, [blocked, *healthy(10)])
    async with database.connect() as connection:
        await connection.execute("BEGIN; UPDATE counter SET value = 10")
        async with working(jobs):
            assert {record.state for record in await finished(jobs, *neighbours)} == {"completed"}
            assert (await jobs.get(first)).state == "running"
            await connection.execute("COMMIT")
            await reaches(jobs, first, state="completed", attempts=1)
    assert await database.fetchval("SELECT value FROM counter") == 11


async def test_two_workers_whose_jobs_update_the_same_rows_fail_none(database, connect):
    await database.execute("CREATE TABLE accounts (id integer PRIMARY KEY, balance integer)")
    await database.execute("INSERT INTO accounts VALUES (0, 0), (1, 0), (2, 0), (3, 0), (4, 0)")
    first, second = await connect(), await connect()

    async def deposit(job: Script, ctx: Context):
        ctx.db.add("UPDATE accounts SET balance = balance + 1 WHERE id = $1", int(job.name) ** 2 % 7 % 5)

    for jobs in (first, second):
        jobs.handler(deposit)
    async with working(first, concurrency=20), working(second, concurrency=20):
        ids = await first.enqueue_many([Script(name=str(n)) for n in range(500)])
        records = await asyncio.gather(*(finished(first, job_id) for job_id in ids))
    assert {record.state for [record] in records} == {"completed"}
    assert await database.fetchval("SELECT sum(balance) FROM accounts") == 500


@only_postgres
@pytest.mark.parametrize(
    "statement",
    [
        "SET LOCAL app.tenant = 'acme'",
        "SELECT set_config('app.tenant', 'acme', true)",
        "UPDATE notes SET text = text WHERE set_config('app.tenant', 'acme', true) = ''",
    ],
    ids=["set", "select", "update"],
)
async def test_no_job_inherits_a_neighbours_settings(database, jobs, notes, statement):
    await database.execute("CREATE TABLE seen (tenant text)")
    look = Script(name="look", statements=("INSERT INTO seen VALUES (current_setting('app.tenant', true))",))
    await completed_together(jobs, [look, Script(name="set", statements=(statement,)), look, look])
    assert [tenant or None for tenant in await database.column("SELECT tenant FROM seen")] == [None] * 3


@only_postgres
async def test_commit_alone_gives_a_job_a_transaction_of_its_own(database, jobs, notes):
    await completed_together(jobs, healthy(5) + [Solitary(name="alone")] * 3 + healthy(5))
    sharers = "SELECT count(*) FROM notes WHERE xmin = alone.xmin"
    assert await database.column(f"SELECT ({sharers}) FROM notes AS alone WHERE text = 'alone'") == [1, 1, 1]


@pytest.mark.parametrize("argument", [object(), "\ud800", 2**80], ids=["object", "surrogate", "huge"])
async def test_an_argument_that_the_driver_cannot_bind_fails_only_its_own_job(jobs, notes, argument):
    together = asyncio.Barrier(9)

    @jobs.handler
    async def write(job: Script, ctx: Context):
        ctx.db.add(INSERT_NOTE, argument if job.name == "bad" else job.name)
        await together.wait()

    ids = await jobs.enqueue_many([*healthy(4), Script(name="bad"), *healthy(4)])
    async with working(jobs):
        states = [record.state for record in await finished(jobs, *ids)]
    assert states == ["completed"] * 4 + ["dead"] + ["completed"] * 4
    assert len(await notes()) == 8


@only_postgres
async def test_a_statement_that_ends_its_own_session_fails_only_its_own_job(jobs, notes):
    await assert_fails_alone(jobs, notes, "INSERT INTO notes (text) SELECT pg_terminate_backend(pg_backend_pid())")


@only_postgres
@pytest.mark.parametrize("statement", ["SET app.tenant = 'acme'", "SELECT set_config('app.tenant', 'acme', false)"])
async def test_a_session_setting_does_not_reach_later_jobs(database, connect, notes, statement):
    jobs = await connect(pool_size=2)
    await database.execute("CREATE TABLE seen (tenant text)")

    @jobs.handler
    async def play(job: Script, ctx: Context):
        ctx.db.add(job.name)

    look = Script(name="INSERT INTO seen VALUES (current_setting('app.tenant', true))")
    ids = await jobs.enqueue_many([Script(name=statement), look] * 4, lane="x")
    async with working(jobs):
        await finished(jobs, *ids)
    assert [tenant or None for tenant in await database.column("SELECT tenant FROM seen")] == [None] * 4
