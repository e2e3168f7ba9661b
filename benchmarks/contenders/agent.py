"""What the Python contenders share: the orders they take, and the handler bodies.

The harness writes one JSON line per order and reads one line back. The first line holds the settings. The peers
import this module in their own environment, so it needs only the standard library and uvloop.
"""

import asyncio
import json
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import count
from typing import Any

Settings = dict[str, Any]
Lanes = Sequence[str | None]
SEED_BATCH = 5000


async def skip_reset(connection: object) -> None:
    """Spare a peer the round trip that asyncpg spends on every release to a pool."""


class Agent(ABC):
    """A producer or a worker. Jobs are numbered by the harness, and a job's payload is its number."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runs: list[tuple[int, float, float]] = []
        self._working = AsyncExitStack()

    @abstractmethod
    def connected(self) -> AbstractAsyncContextManager[object]:
        """Open the connections, and create the queue's tables if `settings["install"]`."""

    @abstractmethod
    def working(self) -> AbstractAsyncContextManager[object]:
        """Run a worker; on leaving, let its running jobs finish."""

    @abstractmethod
    async def enqueue(self, n: int, lane: str | None) -> None: ...

    @abstractmethod
    async def enqueue_many(self, first: int, lanes: Lanes) -> None: ...

    def record(self, n: int) -> None:
        now = time.time()
        self.runs.append((n, now, now))

    async def nap(self, n: int) -> None:
        start = time.time()
        await asyncio.sleep(self.settings["nap"])
        self.runs.append((n, start, time.time()))

    async def order_seed(self, first: int, lanes: Lanes) -> None:
        for offset in range(0, len(lanes), SEED_BATCH):
            await self.enqueue_many(first + offset, lanes[offset : offset + SEED_BATCH])

    async def order_trickle(self, first: int, lanes: Lanes, offsets: Sequence[float]) -> list[float]:
        """Enqueue each job at its offset from now, and return when each call began."""
        origin, sent = time.time(), []
        for n, (lane, offset) in enumerate(zip(lanes, offsets, strict=True), first):
            await asyncio.sleep(origin + offset - time.time())
            sent.append(time.time())
            await self.enqueue(n, lane)
        return sent

    async def order_flood(self, seconds: float, callers: int, batch: int) -> tuple[int, float]:
        """Enqueue flat out, and return how many jobs that made and how long it took."""
        numbers = count(step=batch)
        start = time.perf_counter()

        async def call() -> None:
            while time.perf_counter() - start < seconds:
                n = next(numbers)
                await (self.enqueue(n, None) if batch == 1 else self.enqueue_many(n, [None] * batch))

        await asyncio.gather(*(call() for _ in range(callers)))
        return next(numbers), time.perf_counter() - start

    async def order_start(self) -> None:
        await self._working.enter_async_context(self.working())

    async def order_stop(self) -> None:
        await self._working.aclose()

    async def order_runs(self) -> list[tuple[int, float, float]]:
        """Hand over the handler calls made since the last such order."""
        taken = self.runs[:]
        del self.runs[: len(taken)]  # A handler thread may have appended meanwhile.
        return taken

    async def obey(self) -> None:
        async with self.connected(), self._working:
            print("null", flush=True)
            while line := await asyncio.to_thread(sys.stdin.readline):
                order, arguments = json.loads(line)
                print(json.dumps(await getattr(self, f"order_{order}")(**arguments)), flush=True)

    @classmethod
    def main(cls) -> None:
        agent = cls(json.loads(sys.stdin.readline()))
        if agent.settings["loop"] == "uvloop":
            import uvloop

            uvloop.run(agent.obey())
        else:
            asyncio.run(agent.obey())
