"""Workers in this process and in others, and links to PostgreSQL that fail."""

import json
from contextlib import AsyncExitStack

import pytest

from benchmarks.chaos.proxy import Proxy
from tests.faults.app import CREATE_EFFECTS, App
from tests.support.queues import fast_jobs


@pytest.fixture
async def jobs(jobs, database):
    """With the app's table."""
    await database.execute(CREATE_EFFECTS)
    return jobs


@pytest.fixture
async def app(database, jobs):
    """`await app(url=database.url, name="here", **settings)` gives an `App` with connections of its own."""
    async with AsyncExitStack() as stack:

        async def app(url=database.url, name="here", **settings):
            return App(await stack.enter_async_context(fast_jobs(**settings).connect(url)), name)

        yield app


@pytest.fixture
async def proxy(database):
    async with Proxy(database.url) as proxy:
        yield proxy


@pytest.fixture
def worker_process(database, jobs, spawn, tmp_path):
    """`worker_process(name, **settings)` starts the app's worker. Its `open(step)` lets a gated step end there."""

    def worker_process(name, *, launcher=("-m", "tests.faults.app"), **settings):
        process = spawn(*launcher, name, tmp_path, json.dumps(settings), env={"ASYNCJOBS_DATABASE": database.url})
        process.open = lambda step: (tmp_path / f"{name}-{step}").touch()
        return process

    return worker_process
