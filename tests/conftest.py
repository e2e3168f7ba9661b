"""Fixtures for the whole suite. The helpers behind them are in tests/support."""

import os
from contextlib import AsyncExitStack

import hypothesis
import pytest

from benchmarks.postgres import ThrowawayPostgres
from tests.support.databases import Sqlite, empty_postgres
from tests.support.processes import Process
from tests.support.queues import fast_jobs

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _without_ambient_settings():
    """Keep the developer's own ASYNCJOBS_DATABASE and the like out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - {"ASYNCJOBS_TEST_POSTGRES", "ASYNCJOBS_POSTGRES_BIN"}:
            if name.upper().startswith("ASYNCJOBS_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of the server that tests share. A test that stops its server makes a `ThrowawayPostgres` of its own."""
    if url := os.environ.get("ASYNCJOBS_TEST_POSTGRES"):
        yield url
    else:
        with ThrowawayPostgres({"fsync": "off", "max_connections": 300}) as server:
            yield server.url


@pytest.fixture
def postgres(postgres_server):
    """An empty PostgreSQL database of the test's own."""
    with empty_postgres(postgres_server) as database:
        yield database


@pytest.fixture
def sqlite(tmp_path):
    """An SQLite database of the test's own; its file does not exist yet."""
    return Sqlite(tmp_path / "test.db")


@pytest.fixture(params=["postgres", "sqlite"])
def database(request):
    """Each database in turn. `only_postgres` and `only_sqlite`, from tests.support.marks, narrow it."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def connect(database):
    """`await connect(**settings)` gives a fast `Jobs` that is connected to `database` until the test ends."""
    async with AsyncExitStack() as stack:

        async def connect(**settings):
            jobs = fast_jobs(**settings)
            await stack.enter_async_context(jobs.connect(database.url))
            return jobs

        yield connect


@pytest.fixture
async def jobs(connect):
    """A fast `Jobs`, connected to `database`, with no handler or worker yet."""
    return await connect()


@pytest.fixture
def spawn(tmp_path_factory):
    """`spawn("-m", "module", …, env=, cwd=)` starts a Python `Process`, which is killed when the test ends."""
    processes = []

    def spawn(*arguments, **options):
        processes.append(Process(arguments, tmp_path_factory.mktemp("process") / "log", **options))
        return processes[-1]

    yield spawn
    for process in processes:
        process.kill()
        print(f"--- process {process.pid} ended with {process.returncode}\n{process.log}")
