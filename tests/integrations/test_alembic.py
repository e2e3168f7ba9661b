"""Alembic's autogenerate beside the queue's tables."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import asyncjobs.sqlalchemy
from tests.integrations.kit import Base, on

pytestmark = on("asyncpg", "aiosqlite")


async def offered(engine, **options):
    def compare(connection):
        return compare_metadata(MigrationContext.configure(connection, opts=options), Base.metadata)

    async with engine.connect() as connection:
        return [(change, thing.name) for change, thing in await connection.run_sync(compare)]


@pytest.mark.parametrize("schema", ["asyncjobs", "work"])
@pytest.mark.parametrize("include_schemas", [False, True])
async def test_it_offers_only_the_apps_own_changes(connect, database, engine, schema, include_schemas):
    include_name = asyncjobs.sqlalchemy.alembic_filter(await connect(schema=schema))
    await database.execute(f"CREATE TABLE {schema}_reports (id integer)")
    assert await offered(engine, include_name=include_name, include_schemas=include_schemas) == [
        ("add_table", "notes"),
        ("remove_table", f"{schema}_reports"),
    ]


@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning", "ignore:autogenerate skipping")
async def test_without_the_filter_it_would_drop_the_queue(jobs, database, engine):
    table = database.table("jobs").rpartition(".")[2]
    assert ("remove_table", table) in await offered(engine, include_schemas=True)
