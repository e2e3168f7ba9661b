"""The grants in docs/deployment.md, under a role that has no others."""

import re
import secrets
from urllib.parse import urlsplit

import asyncpg
import pytest

from asyncjobs import Context, Job, Jobs, every
from asyncjobs.dashboard import dashboard
from tests.dashboard.kit import Doomed, Note, Page, anyone, client_of, handle
from tests.support.databases import Postgres
from tests.support.logs import logged
from tests.support.processes import ROOT
from tests.support.queues import fast_jobs
from tests.support.waiting import PATIENCE, eventually

GRANTS = re.search(r"## Grants.*?```sql(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]


class Parent(Job):
    pass


@pytest.fixture
async def new_role(postgres):
    """`await new_role()` gives the name of a role without rights, and the database as that role reaches it."""
    names, url = [], urlsplit(postgres.url)

    async def new_role():
        names.append(name := f"role_{secrets.token_hex(8)}")
        password = secrets.token_hex(8)
        await postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        return name, Postgres(url._replace(netloc=f"{name}:{password}@{url.netloc.rpartition('@')[2]}").geturl())

    yield new_role
    for name in names:
        await postgres.execute(f"DROP OWNED BY {name} CASCADE")
        await postgres.execute(f"DROP ROLE {name}")


@pytest.mark.parametrize("migrated", ["before the grants", "after the grants"])
async def test_the_grants_are_enough_to_enqueue_work_and_steer(postgres, new_role, caplog, migrated):
    (owner_name, owner), (app_name, app) = await new_role(), await new_role()
    name = await postgres.fetchval("SELECT current_database()")
    await postgres.execute(f"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC")
    await owner.execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")

    async def migrate():
        async with Jobs().connect(owner.url):
            pass

    async def grant():
        async with owner.connect() as connection:
            await connection.execute(GRANTS.replace("TO app", f"TO {app_name}"))

    if migrated == "before the grants":
        await postgres.execute(f"GRANT CREATE ON DATABASE {name} TO {owner_name}")
        await migrate()
        await grant()
    else:
        await postgres.execute(f"CREATE SCHEMA asyncjobs AUTHORIZATION {owner_name}")
        await grant()
        await migrate()
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await app.execute("CREATE TABLE asyncjobs.more ()")

    handle(jobs := fast_jobs())
    jobs.schedule(Note(value="tick"), every(hours=1), immediately=True)

    @jobs.handler
    async def parent(job: Parent, ctx: Context):
        ctx.report(1, 2)
        await ctx.db.begin()
        ctx.enqueue_on_commit(Note(), lane="a")

    async with jobs.connect(app.url, migrate=False):
        async with app.transaction() as connection:
            await jobs.enqueue(Parent(), connection=connection, lane="a", unless_waiting=True)
        dead, expired = await jobs.enqueue_many([Doomed(), Note().using(delay=3600, expires=0.01)])
        async with jobs.worker() as worker:
            assert (await jobs.wait(dead, timeout=PATIENCE)).state == "dead"
            assert (await jobs.wait(expired, timeout=PATIENCE)).state == "cancelled"
            await worker.drain()
        assert await jobs.count(state="completed") == 3
        for change in (jobs.retry, jobs.cancel, jobs.delete):
            assert await change(dead)
        assert await jobs.pause()
        assert await jobs.resume()
        async with client_of(dashboard(jobs, authorize=anyone)) as client:
            for path in ("/", "/jobs", "/lanes", "/schedules"):
                Page(await client.get(path))

    async def purged():
        return await tidier.count() == 0

    async with fast_jobs(retention=0.01).connect(app.url, migrate=False) as tidier, tidier.worker():
        await eventually(purged)
    assert not logged(caplog, "permission")
