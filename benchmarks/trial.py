"""The harness: one queue, its producer and worker processes, a clock that the database stops, and the checks."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from rich.progress import Progress, TaskID

from benchmarks.checks import CheckFailed, Run, check_equal, check_lanes, check_once
from benchmarks.contenders.agent import Lanes, Settings
from benchmarks.contenders.registry import OURS, Contender
from benchmarks.database import Database, Sandbox
from benchmarks.process import Process, spawn

GLANCE = 0.02
"""Seconds between the harness's looks at the database. Each reads one index entry, whoever the contender."""
PATIENCE = 60
ACCOUNTS = 100
APP_SQL = {
    "insert": "INSERT INTO {prefix}effects VALUES ($1)",
    "update": "UPDATE {prefix}accounts SET balance = balance + 1 WHERE id = $1",
    "select": "SELECT balance FROM {prefix}accounts WHERE id = $1",
}
_INSERTED = "SELECT count(*) FROM {prefix}effects"
EFFECTS = {
    "insert": _INSERTED,
    "fetch": _INSERTED,
    "begin": _INSERTED,
    "contend": "SELECT sum(balance) FROM {prefix}accounts",
}
"""For each handler that writes, a query that counts its writes."""


class Trial:
    producer: Process

    def __init__(self, contender: Contender, db: Sandbox, settings: Settings, stack: AsyncExitStack) -> None:
        self.contender, self.db, self.settings, self._stack = contender, db, settings, stack
        self.lanes: list[str | None] = []
        """Each enqueued job's lane, by job number."""
        self.runs: list[Run] = []
        self.workers: list[Process] = []

    async def install(self) -> None:
        self.producer = await self._connect(install=True)
        await self.db.value("CREATE TABLE {prefix}effects (n bigint PRIMARY KEY)")
        await self.db.value("CREATE TABLE {prefix}accounts (id integer PRIMARY KEY, balance integer)")
        await self.db.value("INSERT INTO {prefix}accounts VALUES " + ",".join(f"({n}, 0)" for n in range(ACCOUNTS)))

    async def start(self, backlog: Lanes = (), workers: int = 1) -> None:
        """Enqueue a job for each of `backlog`'s lanes, then set the workers going together."""
        connecting = asyncio.gather(*(self._connect(install=False) for _ in range(workers)))
        self.workers, _ = await asyncio.gather(connecting, self._seed(backlog))
        await self.order_workers("start")

    async def drain(self, limit: float) -> float:
        """Return jobs per second, from the first handler call until the database shows none left or `limit` passes.

        Starting there leaves out every contender's imports, connections and start-up checks alike.
        """
        deadline = time.monotonic() + limit
        while time.monotonic() < deadline and await self.busy():
            await asyncio.sleep(GLANCE)
        async with _patience("no job finished"):
            while True:
                end = time.time()
                if finished := len(self.lanes) - await self.unfinished():
                    break
                await asyncio.sleep(GLANCE)
        await self.finish()
        return finished / (end - min(run.start for run in self.runs))

    async def trickle(self, rate: float, seconds: float, *, laned: bool = False) -> list[float]:
        """Enqueue jobs at random moments, and return the milliseconds from each enqueue call to its handler's start."""
        chance, first, count = random.Random(0), len(self.lanes), max(1, round(rate * seconds))
        lanes = [f"quiet-{n}" if laned else None for n in range(first, first + count)]
        self.lanes += lanes
        offsets = list(accumulate(chance.expovariate(rate) for _ in lanes))
        sent = await self.producer.order("trickle", first=first, lanes=lanes, offsets=offsets)
        starts: dict[int, float] = {}
        async with _patience("not every job started"):
            while len(starts) < count:
                starts |= {run.n: run.start for run in await self.more_runs() if run.n >= first}
        return [(starts[n] - moment) * 1000 for n, moment in enumerate(sent, first)]

    async def flood(self, seconds: float, *, callers: int = 1, batch: int = 1) -> float:
        """Return jobs enqueued per second by `callers` tasks, each passing `batch` jobs to a call."""
        count, elapsed = await self.producer.order("flood", seconds=seconds, callers=callers, batch=batch)
        check_equal("jobs stored", await self.unfinished(), 1 if self.settings.get("enqueue") == "hit" else count)
        return float(count / elapsed)

    async def finish(self) -> None:
        """Stop the workers, and check what their handlers saw against what the database holds."""
        await self.order_workers("stop")
        await self._collect()
        finished = len(self.lanes) - await self.unfinished()
        check_once(self.runs, finished)
        check_lanes(self.runs, self.lanes, ordered=self.contender is OURS)
        if effects := EFFECTS.get(self.settings["handler"]):
            check_equal("handlers' writes", await self.db.value(effects), finished)
        if self.contender is OURS:
            check_equal("jobs in history", await self.db.value("SELECT count(*) FROM {prefix}history"), finished)

    async def more_runs(self) -> list[Run]:
        """Wait for handler calls that are not yet in `runs`, and move them there."""
        async with _patience("no job ran"):
            while not (runs := await self._collect()):
                await asyncio.sleep(GLANCE)
        return runs

    async def busy(self) -> bool:
        # From the newest end, where the index has no dead entries to step over until the very last.
        return await self.db.value(f"SELECT id FROM {self.contender.unfinished} ORDER BY id DESC LIMIT 1") is not None

    async def unfinished(self) -> int:
        return int(await self.db.value(f"SELECT count(*) FROM {self.contender.unfinished}"))

    async def order_workers(self, order: str, **arguments: object) -> list[Any]:
        return await asyncio.gather(*(worker.order(order, **arguments) for worker in self.workers))

    async def _connect(self, *, install: bool) -> Process:
        process = await self._stack.enter_async_context(spawn(self.contender))
        await process.exchange(self.settings | {"install": install})
        return process

    async def _seed(self, lanes: Lanes) -> None:
        if lanes:
            await self.producer.order("seed", first=len(self.lanes), lanes=lanes)
            self.lanes += lanes
            await self.db.analyse()  # Autovacuum would, within a minute, and some peers' plans depend on it.

    async def _collect(self) -> list[Run]:
        runs = [Run(*run) for reply in await self.order_workers("runs") for run in reply]
        self.runs += runs
        return runs


@asynccontextmanager
async def _patience(problem: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except TimeoutError:
        raise CheckFailed(f"{problem} within {PATIENCE} s") from None


@dataclass(frozen=True)
class Bench:
    """What the options common to all commands chose."""

    database: Database
    seconds: float
    loop: str
    progress: Progress
    task: TaskID

    def expect(self, steps: int) -> None:
        self.progress.reset(self.task, total=steps)

    @asynccontextmanager
    async def step(self, label: str) -> AsyncIterator[None]:
        description = f"{self.database.name}: {label}"
        self.progress.update(self.task, description=description)
        if not self.progress.console.is_terminal:
            self.progress.console.print(description, markup=False)
        yield
        self.progress.advance(self.task)

    @asynccontextmanager
    async def trial(
        self, label: str, contender: Contender = OURS, handler: str = "noop", **settings: object
    ) -> AsyncIterator[Trial]:
        async with self.step(label), self.database.sandbox() as db, AsyncExitStack() as stack:
            settings |= {name: db.sql(sql) for name, sql in APP_SQL.items()}
            settings |= {
                "url": db.url,
                "schema": db.schema,
                "loop": self.loop,
                "handler": handler,
                "accounts": ACCOUNTS,
            }
            trial = Trial(contender, db, settings, stack)
            await trial.install()
            yield trial

    def jobs_for(self, rate: float) -> int:
        """How many jobs keep a queue that runs at about `rate` busy for the chosen time."""
        return max(1, round(rate * self.seconds))
