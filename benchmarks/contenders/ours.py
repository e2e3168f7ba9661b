"""asyncjobs, through its public API."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import aiosqlite
import asyncpg

from asyncjobs import Context, Job, Jobs
from benchmarks.contenders.agent import Agent, Lanes

TICK = 0.002


class Work(Job):
    n: int


class LargeWork(Work):
    text: str


class Ours(Agent):
    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        settings = self.settings
        self.jobs = Jobs(schema=settings["schema"], **settings.get("jobs", {}))
        self.jobs.handler(getattr(self, settings["handler"]))
        self.text = secrets.token_hex(settings.get("payload_bytes", 0) // 2)  # Random, or PostgreSQL would shrink it.
        self.first_attempts: dict[int, float] = {}
        self.statements: Counter[str] = Counter()
        if settings["handler"] == "fail_once":
            logging.disable(logging.ERROR)
        async with AsyncExitStack() as stack:
            url = settings["url"]
            await stack.enter_async_context(self.jobs.connect(url, init=self.trace if settings.get("trace") else None))
            if settings.get("enqueue") == "connection":
                path = url.removeprefix("sqlite:///")
                self.own: Any = await (asyncpg.connect(url) if path == url else aiosqlite.connect(path))
                stack.push_async_callback(self.own.close)
            yield

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        async with self.jobs.worker(**self.settings.get("worker", {})):
            yield

    def job(self, n: int) -> Work:
        return LargeWork(n=n, text=self.text) if self.text else Work(n=n)

    async def enqueue(self, n: int, lane: str | None) -> None:
        match self.settings.get("enqueue"):
            case "transaction":
                async with self.jobs.transaction():
                    await self.jobs.enqueue(self.job(n))
            case "connection":
                await self.own.execute("BEGIN")
                await self.jobs.enqueue(self.job(n), connection=self.own)
                await self.own.execute("COMMIT")
            case "miss":
                await self.jobs.enqueue(self.job(n), unless_waiting=True)
            case "hit":
                await self.jobs.enqueue(self.job(0), unless_waiting=True)
            case _:
                await self.jobs.enqueue(self.job(n), lane=lane)

    async def enqueue_many(self, first: int, lanes: Lanes) -> None:
        await self.jobs.enqueue_many(
            [self.job(n) if lane is None else self.job(n).using(lane=lane) for n, lane in enumerate(lanes, first)]
        )

    async def noop(self, job: Work) -> None:
        self.record(job.n)

    async def large(self, job: LargeWork) -> None:
        self.record(job.n)

    async def sleep(self, job: Work) -> None:
        await self.nap(job.n)

    async def insert(self, job: Work, ctx: Context) -> None:
        ctx.db.add(self.settings["insert"], job.n)
        self.record(job.n)

    async def contend(self, job: Work, ctx: Context) -> None:
        # Scattered, so that two workers' batches meet the same rows in different orders.
        ctx.db.add(self.settings["update"], hash((job.n,)) % self.settings["accounts"], expect=1)
        self.record(job.n)

    async def fetch(self, job: Work, ctx: Context) -> None:
        await ctx.db.fetch(self.settings["select"], job.n % self.settings["accounts"])
        await self.insert(job, ctx)

    async def begin(self, job: Work, ctx: Context) -> None:
        await ctx.db.begin()
        await ctx.db.execute(self.settings["insert"], job.n)
        self.record(job.n)

    async def fail_once(self, job: Work, ctx: Context) -> None:
        if ctx.attempt == 1:
            self.first_attempts[job.n] = time.time()
            raise RuntimeError("the first attempt always fails")
        # From the failed attempt, since the clock starts at the earliest run.
        self.runs.append((job.n, self.first_attempts.pop(job.n), time.time()))

    async def trace(self, connection: Any) -> None:
        if isinstance(connection, aiosqlite.Connection):
            await connection.set_trace_callback(lambda sql: self.statements.update([sql]))
        else:
            connection.add_query_logger(lambda logged: self.statements.update([logged.query]))

    async def order_usage(self, seconds: float) -> tuple[float, Counter[str]]:
        """Wait, and return the CPU seconds used meanwhile and, with `settings["trace"]`, the statements sent."""
        self.statements.clear()
        before = time.process_time()
        await asyncio.sleep(seconds)
        return time.process_time() - before, self.statements.copy()

    async def order_loop_delays(self, seconds: float) -> list[float]:
        """Play the host application: how late does the event loop wake a task that sleeps?"""
        delays = []
        end = time.perf_counter() + seconds
        while (before := time.perf_counter()) < end:
            await asyncio.sleep(TICK)
            delays.append(max(0, time.perf_counter() - before - TICK))
        return delays


if __name__ == "__main__":
    Ours.main()
