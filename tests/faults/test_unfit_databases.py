"""A database that is full, read-only or too old."""

import asyncio
import resource
import secrets
import sqlite3
import struct

import pytest

from asyncjobs import ConfigurationError
from benchmarks.postgres import HOST, ThrowawayPostgres
from tests.faults.app import Step
from tests.support.marks import only_postgres, only_sqlite
from tests.support.queues import fast_jobs, reaches


async def enqueue_until_refused(jobs, size):
    """The ids that were acknowledged, and the errors of the first round that had any."""
    acknowledged = []
    for _ in range(100):
        steps = [Step(name="private " + secrets.token_hex(size // 2)) for _ in range(4)]
        answers = await asyncio.gather(*map(jobs.enqueue, steps), return_exceptions=True)
        acknowledged += [answer for answer in answers if isinstance(answer, int)]
        if errors := [str(answer) for answer in answers if not isinstance(answer, int)]:
            return sorted(acknowledged), errors
    pytest.fail("the database never filled up")


@only_sqlite
async def test_a_full_file_refuses_enqueues_and_keeps_every_acknowledged_job(database, jobs):
    async def small_disk(connection):
        await connection.execute_fetchall("PRAGMA max_page_count = 200")

    async with fast_jobs().connect(database.url, init=small_disk) as cramped:
        acknowledged, errors = await enqueue_until_refused(cramped, 20_000)
        assert all("full" in error and "private" not in error for error in errors)
        assert [record.id for record in await jobs.find()] == acknowledged != []
        for job_id in acknowledged[:3]:
            await jobs.delete(job_id)
        assert await cramped.enqueue(Step(name="fits again"))


async def test_a_server_that_cannot_grow_its_files_refuses_enqueues_and_keeps_every_acknowledged_job():
    with ThrowawayPostgres({"fsync": "off"}) as server:
        server.stop()
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (17 * 2**20, limits[1]))  # room for a WAL segment, and no more
        try:
            server.start()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        async with fast_jobs().connect(server.url) as jobs:
            acknowledged, errors = await enqueue_until_refused(jobs, 200_000)
        assert all("could not extend file" in error and "private" not in error for error in errors)
        server.crash()
        server.start()
        async with fast_jobs().connect(server.url) as jobs:
            assert [record.id for record in await jobs.find(limit=500)] == acknowledged != []


async def test_a_read_only_database_refuses_every_way_to_enqueue_and_can_still_be_read(database, jobs):
    async def read_only(connection):
        postgres = database.dialect == "postgres"
        await connection.execute("SET default_transaction_read_only = on" if postgres else "PRAGMA query_only = ON")

    async def in_a_transaction(replica):
        async with replica.transaction():
            await replica.enqueue(Step(name="refused"))

    await jobs.enqueue(Step(name="earlier"))
    async with fast_jobs().connect(database.url, init=read_only) as replica:
        many = [Step(name="refused")] * 500
        for write in (replica.enqueue(many[0]), replica.enqueue_many(many), in_a_transaction(replica)):
            with pytest.raises(Exception, match=r"read-?only"):
                await write
        assert await replica.count() == 1


@only_postgres
async def test_a_worker_finds_the_new_primary_after_its_server_became_read_only(database, jobs, app):
    """After a failover, connections that stay open lead to a standby, and new ones to the primary."""
    name = await database.fetchval("SELECT current_database()")
    async with database.connect() as admin:
        await admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        here = await app()
        async with here.working():
            with pytest.raises(Exception, match="read-only"):
                await here.jobs.enqueue(Step(name="refused"))
            await admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
            await reaches(jobs, await jobs.enqueue(Step(name="after")), state="completed")


async def test_an_old_sqlite_is_refused_by_name(sqlite, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(ConfigurationError, match=r"SQLite 3\.31\.1 .* 3\.\d+"):
        async with fast_jobs().connect(sqlite.url):
            pass
    assert not sqlite.path.exists()


async def test_an_old_postgresql_is_refused_by_name():
    async def greet_as_version_14(reader, writer):
        await reader.read(1024)
        for kind, body in [(b"R", bytes(4)), (b"S", b"server_version\x0014.9\x00"), (b"K", bytes(8)), (b"Z", b"I")]:
            writer.write(kind + struct.pack("!i", len(body) + 4) + body)
        await reader.read(1024)
        writer.close()

    async with await asyncio.start_server(greet_as_version_14, HOST, 0) as server:
        url = f"postgresql://app@{HOST}:{server.sockets[0].getsockname()[1]}/app?sslmode=disable"
        with pytest.raises(ConfigurationError, match=r"PostgreSQL 14 .* 15"):
            async with fast_jobs().connect(url):
                pass
