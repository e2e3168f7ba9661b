"""What is done to the bank while it works."""

import asyncio
import random
import signal
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

from benchmarks.chaos.bank import LEASE, jobs
from benchmarks.chaos.process import Process
from benchmarks.chaos.proxy import Direction
from benchmarks.chaos.site import Site

# How often each is dealt. Their names are those of the methods below.
POSTGRES_FAULTS = {
    "kill": 5,
    "stop": 3,
    "freeze": 3,
    "cut": 4,
    "lose_commit": 3,
    "lose_reply": 4,
    "stall": 2,
    "crash": 1,
}
SQLITE_FAULTS = {"kill": 10, "stop": 6, "freeze": 4, "freeze_anywhere": 2, "hold_lock": 1}
_MEAN_GAP = 0.9


class Faults:
    """Faults overlap, but each process suffers one at a time. `done` counts those that took effect."""

    def __init__(self, site: Site, workers: Sequence[Process], producers: Sequence[Process], seed: int) -> None:
        self.done: Counter[str] = Counter()
        self._site = site
        self._workers, self._everyone = workers, [*workers, *producers]
        self._seed = seed
        self._random = random.Random(seed)
        self._turns = {process: asyncio.Lock() for process in self._everyone}
        self._server_turn = asyncio.Lock()

    async def inflict(self, weights: dict[str, int], enough: Callable[[], bool]) -> None:
        """Return when `enough` says so and all is healed."""
        room = asyncio.Semaphore(len(self._workers) - 1)

        async def one(name: str) -> None:
            with suppress(TimeoutError):  # nothing came for it to act on
                await getattr(self, name)()
                self.done[name] += 1
            room.release()

        async with asyncio.TaskGroup() as group:
            for name, gap in self._deal(weights):
                await asyncio.sleep(gap)
                await room.acquire()
                if enough():
                    return
                group.create_task(one(name))

    def _deal(self, weights: dict[str, int]) -> Iterator[tuple[str, float]]:
        """One of each kind comes first, so that a short run meets them all."""
        chance, deck = random.Random(self._seed), list(weights)
        while True:
            for name in chance.sample(deck, len(deck)):
                yield name, chance.uniform(0, 2 * _MEAN_GAP)
            deck = list(Counter(weights).elements())

    async def kill(self) -> None:
        async with self._victim(self._workers) as worker:
            await worker.kill()
            await worker.start()

    async def stop(self) -> None:
        async with self._victim(self._workers) as worker:
            await worker.stop()
            await worker.start()

    async def freeze(self) -> None:
        """Until others have taken its jobs. On SQLite they can do so only if it is not holding the write lock."""
        if self._site.server:
            return await self.freeze_anywhere()
        async with self._victim(self._workers) as worker:
            async with jobs.transaction():
                worker.send(signal.SIGSTOP)
            return await self._thaw(worker)

    async def freeze_anywhere(self) -> None:
        async with self._victim(self._workers) as worker:
            worker.send(signal.SIGSTOP)
            await self._thaw(worker)

    async def hold_lock(self) -> None:
        async with jobs.transaction():
            await asyncio.sleep(1.2 * LEASE)

    async def cut(self) -> None:
        async with self._victim(self._everyone) as process:
            assert process.proxy
            process.proxy.cut()

    async def lose_commit(self) -> None:
        await self._cut_at("request", b"COMMIT")

    async def lose_reply(self) -> None:
        """To a commit, or to a claim, which holds payloads."""
        await self._cut_at("reply", self._random.choice([b"COMMIT", b'"ref"']))

    async def stall(self) -> None:
        async with self._victim(self._workers) as worker:
            assert worker.proxy
            worker.proxy.stall()
            await asyncio.sleep(self._random.uniform(0.5, 2) * LEASE)
            worker.proxy.resume()

    async def crash(self) -> None:
        server = self._site.server
        assert server
        async with self._server_turn:
            await asyncio.to_thread(server.crash)
            await asyncio.to_thread(server.start)

    async def _cut_at(self, direction: Direction, text: bytes) -> None:
        async with self._victim(self._everyone if text == b"COMMIT" else self._workers) as process:
            assert process.proxy
            await asyncio.wait_for(process.proxy.cut_at(direction, text), LEASE)

    async def _thaw(self, worker: Process) -> None:
        await asyncio.sleep(self._random.uniform(1.5, 2.2) * LEASE)
        worker.send(signal.SIGCONT)

    @asynccontextmanager
    async def _victim(self, candidates: Sequence[Process]) -> AsyncIterator[Process]:
        process = self._random.choice([each for each in candidates if not self._turns[each].locked()])
        async with self._turns[process]:
            yield process
