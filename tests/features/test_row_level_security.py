"""`session_settings` under a real policy, for a role that is no superuser and does not own the table."""

import asyncio
import secrets
from contextlib import AsyncExitStack

import asyncpg
import pytest

from asyncjobs import Context, Job, Principal, acting_as
from tests.core.kit import Once, Undo, attempt, complete, finished, working
from tests.features.kit import ACME, GLOBEX
from tests.support.queues import fast_jobs

POOL_SIZE = 6
SETUP = """
CREATE ROLE {role} LOGIN PASSWORD '{role}';
GRANT CREATE ON DATABASE {database} TO {role};
CREATE TABLE docs (tenant text NOT NULL DEFAULT current_setting('app.tenant', true), text text NOT NULL);
ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON docs USING (tenant = current_setting('app.tenant', true));
GRANT ALL ON docs TO {role};
INSERT INTO docs VALUES ('acme', 'of acme'), ('globex', 'of globex');
"""
WRITE = "INSERT INTO docs (text) VALUES ($1)"
VISIBLE = "SELECT coalesce(array_agg(DISTINCT tenant), '{}') FROM docs"


class Visit(Job, max_attempts=1):
    way: str


@pytest.fixture
async def pool(postgres):
    role = f"app_{secrets.token_hex(8)}"
    async with postgres.connect() as owner:
        await owner.execute(SETUP.format(role=role, database=await owner.fetchval("SELECT current_database()")))
        # Without asyncpg's RESET ALL on release, which would hide a setting that was left behind.
        options = {"min_size": 0, "max_size": POOL_SIZE, "reset": lambda connection: asyncio.sleep(0)}
        async with asyncpg.create_pool(postgres.url, user=role, password=role, **options) as pool:
            yield pool
        await owner.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.fixture
async def jobs(pool):
    jobs = fast_jobs(session_settings=lambda who: {"app.tenant": who.tenant}, save_outside_transaction="ignore")
    async with jobs.connect(pool):
        yield jobs


async def test_no_read_or_write_crosses_tenants_when_many_finish_at_once(postgres, pool, jobs):
    ways, tenants = ["add", "add", "execute", "begin", "save", "transaction"], [f"t{n}" for n in range(12)]
    everyone = asyncio.Barrier(len(ways) * len(tenants))
    for tenant in tenants:
        await postgres.execute("INSERT INTO docs VALUES ($1, $1)", tenant)

    @jobs.handler
    async def visit(job: Visit, ctx: Context):
        tenant, seen = ctx.principal.tenant, await ctx.db.fetchval(VISIBLE)
        await everyone.wait()
        if job.way == "execute":
            await ctx.db.execute(WRITE, tenant)
            seen += await ctx.db.fetchval(VISIBLE)
        elif job.way == "begin":
            await (await ctx.db.begin()).execute(WRITE, tenant)
        elif job.way == "transaction":
            async with jobs.transaction() as tx:
                await tx.execute(WRITE, tenant)
        else:
            ctx.db.add(WRITE, tenant)
            if job.way == "save":
                await ctx.db.save()
        return sorted(set(seen))

    ids = []
    for tenant in tenants:
        with acting_as(Principal(tenant=tenant)):
            ids += await jobs.enqueue_many([Visit(way=way) for way in ways])
    async with working(jobs):
        records = await finished(jobs, *ids)

    assert [(record.error, record.result) for record in records] == [(None, [record.tenant]) for record in records]
    written = await postgres.fetch("SELECT tenant, text, count(*) FROM docs WHERE tenant LIKE 't%' GROUP BY 1, 2")
    assert sorted(written) == [(tenant, tenant, len(ways) + 1) for tenant in sorted(tenants)]
    await assert_nothing_is_left_on(pool)


async def test_a_job_for_nobody_borrows_no_neighbours_tenant(postgres, jobs):
    everyone = asyncio.Barrier(6)

    @jobs.handler
    async def wipe(job: Visit, ctx: Context):
        ctx.db.add("UPDATE docs SET text = text || $1", job.way)
        await everyone.wait()

    ids = []
    for principal, mark in [(ACME, "+"), (None, "!"), (Principal("no tenant"), "?")] * 2:
        with acting_as(principal):
            ids.append(await jobs.enqueue(Visit(way=mark)))
    async with working(jobs):
        await finished(jobs, *ids)
    assert sorted(await postgres.column("SELECT text FROM docs")) == ["of acme++", "of globex"]


async def test_a_write_for_another_tenant_fails_the_job(postgres, pool, jobs):
    async def body(ctx):
        ctx.db.add("INSERT INTO docs VALUES ('globex', 'planted')")

    with acting_as(ACME):
        record = await attempt(jobs, body)
    assert "row-level security" in record.error
    assert await postgres.fetchval("SELECT count(*) FROM docs") == 2
    await assert_nothing_is_left_on(pool)


async def test_a_transaction_is_filtered_for_the_principal_in_force(pool, jobs):
    for principal, visible in [(ACME, ["acme"]), (None, []), (Principal(tenant="'; RESET ALL; --"), [])]:
        with acting_as(principal):
            async with jobs.transaction() as tx:
                assert await tx.fetchval(VISIBLE) == visible
    with acting_as(ACME), pytest.raises(Undo):
        async with jobs.transaction():
            raise Undo
    await assert_nothing_is_left_on(pool)


@pytest.mark.parametrize(("inner", "visible"), [(GLOBEX, ["globex"]), (None, [])])
async def test_a_nested_transaction_has_its_own_principal_and_gives_the_outer_back(jobs, inner, visible):
    with acting_as(ACME):
        async with jobs.transaction() as outer:
            with acting_as(inner):
                async with jobs.transaction() as nested:
                    assert await nested.fetchval(VISIBLE) == visible
            assert await outer.fetchval(VISIBLE) == ["acme"]


async def test_the_settings_outlast_a_commit_by_the_handler(postgres, jobs):
    async def body(ctx):
        await (await ctx.db.begin()).execute("COMMIT")
        ctx.db.add(WRITE, "after")

    with acting_as(ACME):
        await complete(jobs, body)
    assert await postgres.column("SELECT tenant FROM docs WHERE text = 'after'") == ["acme"]


async def test_settings_that_cannot_be_made_fail_the_attempt_without_the_handler(pool):
    jobs, ran = fast_jobs(session_settings=lambda principal: {}["missing"]), []

    @jobs.handler
    async def once(job: Once):
        ran.append(job)

    async with jobs.connect(pool), working(jobs):
        with acting_as(ACME):
            (record,) = await finished(jobs, await jobs.enqueue(Once()))
    assert (record.error, ran) == ("KeyError: 'missing'", [])


async def assert_nothing_is_left_on(pool):
    async with AsyncExitStack() as stack:
        for _ in range(POOL_SIZE):
            connection = await stack.enter_async_context(pool.acquire(timeout=10))
            assert not await connection.fetchval("SELECT current_setting('app.tenant', true)")
