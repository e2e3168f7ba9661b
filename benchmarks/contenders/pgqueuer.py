# mypy: disable-error-code="import-not-found"
"""pgqueuer on asyncpg, with its default logged tables. It has no lanes."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.contenders.agent import Agent, Lanes, skip_reset


class PgQueuer(Agent):
    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        url, schema = self.settings["url"], self.settings["schema"]
        os.environ.update(PGQUEUER_SCHEMA=schema, PGQUEUER_CHANNEL=schema)
        async with asyncpg.create_pool(url, reset=skip_reset) as self.pool, self.pool.acquire() as connection:
            driver = AsyncpgPoolDriver(self.pool) if self.settings["pooled"] else AsyncpgDriver(connection)
            self.queries = Queries(driver)
            if self.settings["install"]:
                await self.queries.install()
            yield

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        manager = QueueManager(self.queries)
        manager.entrypoint("work")({"noop": self.noop, "insert": self.insert}[self.settings["handler"]])
        running = asyncio.create_task(
            manager.run(batch_size=self.settings["batch"], max_concurrent_tasks=self.settings["slots"])
        )
        yield
        manager.shutdown.set()
        await running

    async def noop(self, job: Job) -> None:
        self.record(json.loads(job.payload)["n"])

    async def insert(self, job: Job) -> None:
        n = json.loads(job.payload)["n"]
        await self.pool.execute(self.settings["insert"], n)
        self.record(n)

    async def enqueue(self, n: int, lane: str | None) -> None:
        await self.queries.enqueue("work", json.dumps({"n": n}).encode())

    async def enqueue_many(self, first: int, lanes: Lanes) -> None:
        payloads = [json.dumps({"n": n}).encode() for n in range(first, first + len(lanes))]
        await self.queries.enqueue(["work"] * len(lanes), payloads, [0] * len(lanes))


if __name__ == "__main__":
    PgQueuer.main()
