"""One chaos run, from the empty database to the verdict."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos import bank
from benchmarks.chaos.bank import OUTAGES, jobs
from benchmarks.chaos.checker import check
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.process import Process
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.site import Site

_WORKERS = 3
# With no job ending for this long, those that are left count as stranded.
_STANDSTILL = 30


@dataclass(frozen=True)
class Plan:
    """The faults go on until all three amounts are reached."""

    seconds: float
    jobs: int
    faults: int
    weights: dict[str, int]
    seed: int


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, int]
    #: For each promise, whatever breaks it.
    breaches: dict[str, list[str]]


class Run:
    def __init__(self, site: Site, plan: Plan, folder: Path, show: Callable[[str], None]) -> None:
        self._site, self._plan, self._folder, self._show = site, plan, folder, show
        self._journals = [folder / f"journal-{number}" for number in range(bank.PRODUCERS)]
        self._processes: list[Process] = []
        self._ended = 0
        self._moved_at = time.monotonic()

    async def verdict(self) -> Verdict:
        async with jobs.connect(self._site.url):
            await self._open_bank()
            async with AsyncExitStack() as stack:
                workers = [await self._process(stack, f"worker-{n}", "worker") for n in range(_WORKERS)]
                producers = [
                    await self._process(stack, f"producer-{n}", "producer", n, self._plan.seed, journal)
                    for n, journal in enumerate(self._journals)
                ]
                await asyncio.gather(*(process.start() for process in self._processes))
                faults = Faults(self._site, workers, producers, self._plan.seed)
                started = self._moved_at = time.monotonic()
                stack.callback(asyncio.create_task(self._watch(faults)).cancel)
                await faults.inflict(self._plan.weights, lambda: self._enough(started, faults))
                await asyncio.gather(*(producer.stop() for producer in producers))
                await self._drain()
                await asyncio.gather(*(worker.stop() for worker in workers))
                seconds = round(time.monotonic() - started)
            self._show("checking")
            figures, breaches = await check(self._site, self._journals)
        breaches["no process ended by itself, or failed to stop"] = [
            mishap for process in self._processes for mishap in process.mishaps
        ]
        by_kind = {f"faults: {name.replace('_', ' ')}": faults.done[name] for name in self._plan.weights}
        return Verdict({"seconds": seconds, **figures, "faults": faults.done.total(), **by_kind}, breaches)

    async def _open_bank(self) -> None:
        for journal in self._journals:
            journal.touch()
        async with jobs.transaction() as transaction:
            for statement in bank.TABLES:
                await transaction.execute(self._site.sql(statement))

    async def _process(self, stack: AsyncExitStack, name: str, *arguments: object) -> Process:
        proxy = await stack.enter_async_context(Proxy(self._site.url)) if self._site.server else None
        process = Process(name, list(map(str, arguments)), self._site.url, proxy, self._folder)
        self._processes.append(process)
        stack.push_async_callback(process.kill)
        return process

    def _enough(self, started: float, faults: Faults) -> bool:
        plan = self._plan
        if self._at_a_standstill() or any(process.failed for process in self._processes):
            return True  # the checker will say why
        return (
            time.monotonic() - started >= plan.seconds
            and self._ended >= plan.jobs
            and faults.done.total() >= plan.faults
        )

    async def _watch(self, faults: Faults) -> None:
        while True:
            with suppress(*OUTAGES):
                queues = (await jobs.stats()).values()
                ticks = await jobs.count(kind="Tick")
                ended = sum(queue.completed + queue.cancelled + queue.dead for queue in queues) - ticks
                if ended > self._ended:
                    self._ended, self._moved_at = ended, time.monotonic()
                left = sum(queue.waiting + queue.running for queue in queues)
                self._show(f"{self._ended:,} jobs ended, {left:,} to go, {faults.done.total()} faults")
            await asyncio.sleep(1)

    async def _drain(self) -> None:
        while not self._at_a_standstill():
            with suppress(*OUTAGES):
                await jobs.resume(bank.PAUSED_QUEUE)
                async with jobs.transaction() as transaction:
                    if not await transaction.fetch(self._site.sql("SELECT 1 FROM {queue}jobs LIMIT 1")):
                        return
            await asyncio.sleep(0.2)

    def _at_a_standstill(self) -> bool:
        return time.monotonic() - self._moved_at > _STANDSTILL
