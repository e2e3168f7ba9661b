"""A program that cancels an operation at each point where it waits, and then checks that writing still works."""

import asyncio
import itertools
import os
import sys
from collections.abc import Coroutine
from pathlib import Path

from tests.faults.app import INSERT_EFFECT, Step
from tests.support.databases import Postgres, Sqlite
from tests.support.queues import fast_jobs
from tests.support.waiting import soon


class CancelledAt(Coroutine):
    """A coroutine whose task is cancelled each time that it waits for the nth time, for each n in `waits`."""

    def __init__(self, coroutine, waits):
        self._coroutine, self._waits = coroutine, waits
        self.waited = 0

    def send(self, value):
        return self._count(self._coroutine.send(value))

    def throw(self, *error):
        return self._count(self._coroutine.throw(*error))

    def __await__(self):
        raise NotImplementedError("run it as a task")

    def _count(self, awaited):
        self.waited += 1
        if self.waited in self._waits:
            asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
        return awaited


async def connect(jobs):
    async with fast_jobs().connect():
        pass


async def transaction(jobs):
    async with jobs.transaction() as transaction:
        await transaction.execute(INSERT_EFFECT, "paired", "here")
        await jobs.enqueue(Step(name="paired"), queue="paired")


async def enqueue(jobs):
    await jobs.enqueue(Step(name="one"), unless_waiting=True)


async def enqueue_many(jobs):
    await jobs.enqueue_many([Step(name="many")] * 150, queue="many")


async def work(jobs):
    async with jobs.worker():
        pass


async def main(operation):
    url = os.environ["ASYNCJOBS_DATABASE"]
    outsider = Sqlite(Path(url.removeprefix("sqlite:///"))) if url.startswith("sqlite") else Postgres(url)
    async with fast_jobs(pool_size=1).connect() as jobs:
        for point in itertools.count(1):
            for waits in ({point, point + 1}, {point}):
                steps = CancelledAt(operation(jobs), waits)
                task = asyncio.create_task(steps)
                await soon(asyncio.wait([task]))
                if not task.cancelled():
                    task.result()
                await soon(outsider.execute(INSERT_EFFECT, "outsider", "here"), timeout=10)
                await soon(jobs.enqueue(Step(name="next")), timeout=10)
            if steps.waited < point:
                break
    print(f"cancelled at {point - 1} points")


if __name__ == "__main__":
    asyncio.run(main(globals()[sys.argv[1]]))
