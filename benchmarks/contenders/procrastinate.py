# mypy: disable-error-code="import-not-found"
"""procrastinate on psycopg. Its locks are lanes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncpg
from procrastinate import App, PsycopgConnector

from benchmarks.contenders.agent import Agent, Lanes, skip_reset


class Procrastinate(Agent):
    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        url, schema = self.settings["url"], self.settings["schema"]
        options = {"options": f"-c search_path={schema}"}
        self.app = App(connector=PsycopgConnector(conninfo=url, kwargs=options, min_size=10, max_size=10))
        handler = {"noop": self.noop, "insert": self.insert, "sleep": self.nap}[self.settings["handler"]]

        async def work(n: int) -> None:
            await handler(n)

        self.task = self.app.task(name="work")(work)
        # The handler's INSERT goes through asyncpg, the faster driver, as it does for the other Python contenders.
        async with self.app.open_async(), asyncpg.create_pool(url, min_size=1, reset=skip_reset) as self.pool:
            if self.settings["install"]:
                await self.pool.execute(f"CREATE SCHEMA {schema}")
                await self.app.schema_manager.apply_schema_async()
            yield

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        running = asyncio.create_task(
            self.app.run_worker_async(
                concurrency=self.settings["slots"],
                fetch_job_polling_interval=self.settings["poll"],
                install_signal_handlers=False,
            )
        )
        yield
        running.cancel()  # Its graceful stop.
        with suppress(asyncio.CancelledError):
            await running

    async def noop(self, n: int) -> None:
        self.record(n)

    async def insert(self, n: int) -> None:
        await self.pool.execute(self.settings["insert"], n)
        self.record(n)

    async def enqueue(self, n: int, lane: str | None) -> None:
        await self.task.configure(lock=lane).defer_async(n=n)

    async def enqueue_many(self, first: int, lanes: Lanes) -> None:
        deferrers = {lane: self.task.configure(lock=lane) for lane in set(lanes)}
        jobs = [deferrers[lane].make_new_job(n=n) for n, lane in enumerate(lanes, first)]
        await self.app.job_manager.batch_defer_jobs_async(jobs)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # It warns of an App in __main__, which matters only to its own command line.
    Procrastinate.main()
