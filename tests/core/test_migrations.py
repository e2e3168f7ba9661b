import asyncio

import pytest

from asyncjobs import MigrationError
from tests.core.kit import Note, run, write_note
from tests.support.queues import fast_jobs

# Forked after the imports, which take far longer than the race does.
TEN_PROCESSES = """
import asyncio, multiprocessing, sys
import aiosqlite, asyncpg
from tests.core.kit import Note
from tests.support.queues import fast_jobs

async def start():
    async with fast_jobs().connect(sys.argv[1]) as jobs:
        await jobs.enqueue(Note(text="started"))

def race():
    together.wait()
    asyncio.run(start())

forking = multiprocessing.get_context("fork")
together = forking.Barrier(10)
for _ in range(10):
    forking.Process(target=race).start()
"""


async def test_queues_that_migrate_at_once_all_start(database):
    async def start(number):
        jobs = fast_jobs()
        async with jobs.connect(database.url):
            return await jobs.enqueue(Note(text=str(number)))

    assert len(set(await asyncio.gather(*map(start, range(10))))) == 10


async def test_ten_processes_that_migrate_at_once_all_start(database, connect, spawn):
    await spawn("-c", TEN_PROCESSES, database.url).wait()
    assert await (await connect()).count() == 10


async def test_without_migrating_an_empty_database_is_refused_with_the_command_to_run(database, notes):
    with pytest.raises(MigrationError, match=r"asyncjobs .*migrate"):
        async with fast_jobs().connect(database.url, migrate=False):
            pass
    assert [name for name in await database.tables() if "asyncjobs" in name] == []


async def test_the_command_to_run_carries_the_schema(database, notes):
    with pytest.raises(MigrationError, match=r"(?i)schema[ =]billing"):
        async with fast_jobs(schema="billing").connect(database.url, migrate=False):
            pass


async def test_without_migrating_a_migrated_database_works(database, jobs):
    other = fast_jobs()
    async with other.connect(database.url, migrate=False):
        await other.enqueue(Note(text="a"))
    assert await jobs.count() == 1


@pytest.mark.parametrize("migrate", [True, False])
async def test_older_code_works_after_a_newer_additive_migration(database, jobs, notes, migrate):
    await database.execute(f"INSERT INTO {database.table('migrations')} (name) VALUES ('9999_future')")
    for table in ("jobs", "history"):
        await database.execute(f"ALTER TABLE {database.table(table)} ADD COLUMN from_the_future text")
    older = fast_jobs()
    older.handler(write_note)
    async with older.connect(database.url, migrate=migrate):
        assert (await run(older, Note(text="a"), lane="x")).state == "completed"
    assert await notes() == ["a"]
