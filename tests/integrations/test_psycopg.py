"""`connection=` with psycopg."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg import AsyncClientCursor, AsyncConnection, AsyncRawCursor, Rollback
from psycopg.rows import dict_row, scalar_row

from asyncjobs import ConfigurationError, Principal, acting_as
from tests.core.kit import Note
from tests.integrations.kit import on

pytestmark = on("psycopg")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"row_factory": dict_row, "cursor_factory": AsyncClientCursor},
        {"row_factory": scalar_row, "cursor_factory": AsyncRawCursor, "prepare_threshold": 0},
    ],
)
async def test_as_the_first_statement_it_ends_with_the_transaction(jobs, database, options):
    async with await AsyncConnection.connect(database.url, **options) as connection:
        for _ in range(2):
            await jobs.enqueue(Note(text="rolled back"), connection=connection)
            await connection.rollback()
        job_id = await jobs.enqueue(Note(text="100% $1 %s"), connection=connection)
        assert await jobs.count() == 0
    assert [(record.id, record.payload) for record in await jobs.find()] == [(job_id, {"text": "100% $1 %s"})]


async def test_under_autocommit_only_a_transaction_block_holds_a_job_back(jobs, database):
    async with await AsyncConnection.connect(database.url, autocommit=True) as connection:
        await jobs.enqueue(Note(text="at once"), connection=connection)
        async with connection.transaction():
            await jobs.enqueue(Note(text="kept"), connection=connection)
            async with connection.transaction():
                await jobs.enqueue(Note(text="undone"), connection=connection)
                raise Rollback
            assert await jobs.count() == 1
    assert [record.payload["text"] for record in await jobs.find()] == ["at once", "kept"]


async def test_it_works_in_a_pipeline(jobs, database):
    async with await AsyncConnection.connect(database.url) as connection, connection.pipeline():
        await jobs.enqueue(Note(text="undone"), connection=connection)
        await connection.rollback()
        job_id = await jobs.enqueue(Note(text="kept"), connection=connection)
    assert [record.id for record in await jobs.find()] == [job_id]


async def test_every_option_reaches_the_row(jobs, database):
    at = datetime(2100, 1, 1, tzinfo=UTC)
    batch = [
        Note(text="a").using(at=at, lane="NULL", queue="mail", priority=-3),
        Note(text="b").using(delay=60, expires=100),
        Note(text="c").using(delay=0.5, expires=timedelta(hours=1), key="k"),
        Note(text="d"),
    ]
    async with await AsyncConnection.connect(database.url) as connection:
        with acting_as(Principal(user_id="u7", tenant="acme")):
            ids = await jobs.enqueue_many(batch, connection=connection)
            assert await jobs.enqueue(Note(text="e"), key="k", replace=True, connection=connection) == ids[2]
    first, *others = await jobs.find()
    assert (first.run_at, first.lane, first.queue, first.priority, first.tenant) == (at, "NULL", "mail", -3, "acme")
    assert [record.payload["text"] for record in others] == ["b", "e", "d"]


async def test_another_database_and_a_sync_connection_are_refused(jobs, database, elsewhere):
    async with await AsyncConnection.connect(elsewhere.url) as connection:
        with pytest.raises(ConfigurationError, match="another database"):
            await jobs.enqueue(Note(text="a"), connection=connection)
    with psycopg.connect(database.url) as connection, pytest.raises(ConfigurationError, match="must be an async"):
        await jobs.enqueue(Note(text="a"), connection=connection)
