import pytest
from sqlalchemy import AsyncAdaptedQueuePool
from sqlalchemy.ext.asyncio import create_async_engine

from tests.integrations.kit import Base, url_for
from tests.support.databases import Sqlite, empty_postgres


@pytest.fixture(params=["asyncpg", "psycopg", "aiosqlite"])
def driver(request):
    return request.param


@pytest.fixture
def database(request, driver):
    return request.getfixturevalue("sqlite" if driver == "aiosqlite" else "postgres")


@pytest.fixture
async def make_engine(database, driver):
    """Engines on `database`. When the test ends, each must have all of its connections back."""
    engines = []

    def make_engine(on=database, **options):
        engines.append(create_async_engine(url_for(on, driver), poolclass=AsyncAdaptedQueuePool, **options))
        return engines[-1]

    yield make_engine
    lent = [engine.pool.checkedout() for engine in engines]
    for engine in engines:
        await engine.dispose()
    assert not any(lent)


@pytest.fixture
def engine(make_engine):
    return make_engine()


@pytest.fixture
async def notes(database, engine):
    """Creates the app's table. `await notes()` gives the committed texts, in the order written."""
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    return lambda: database.column("SELECT text FROM notes ORDER BY id")


@pytest.fixture
def elsewhere(database, request, tmp_path):
    """Another database of the same dialect."""
    if database.dialect == "sqlite":
        yield Sqlite(tmp_path / "other.db")
    else:
        with empty_postgres(request.getfixturevalue("postgres_server")) as other:
            yield other
