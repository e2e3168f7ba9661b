"""Enqueues the bank's work in every way that there is, and notes each answer in its journal."""

import asyncio
import itertools
import random
import time
from contextlib import suppress
from pathlib import Path

from asyncjobs import JobWithOptions
from benchmarks.chaos import bank, journal
from benchmarks.chaos.bank import ACCOUNTS_EACH, OUTAGES, PAUSED_QUEUE, PRODUCERS, Order, Quirk, jobs

_BATCH = 400
_BACKLOG = 4000
_STRICT_ACCOUNTS = 100
_QUIRKS: dict[Quirk, float] = {
    Quirk.NONE: 970,
    Quirk.DAWDLE: 5,
    Quirk.OPEN_TRANSACTION: 3,
    Quirk.SNOOZE: 5,
    Quirk.CANCEL: 5,
    Quirk.RAISE: 5,
    Quirk.RAISE_IN_TRANSACTION: 1,
    Quirk.RETRY: 5,
    Quirk.BAD_STATEMENT: 0.2,  # rare, since each one has its whole shared commit tried again in halves
}


class _ChangeOfMind(Exception):
    pass


class Producer:
    """It has accounts of its own and sends one batch at a time, so their lanes must run in the order of its refs."""

    def __init__(self, number: int, seed: int, journal_path: Path) -> None:
        self._number = number
        self._random = random.Random(f"{seed}/{number}")
        self._refs = itertools.count(number, PRODUCERS)
        self._journal = journal_path
        self._topic = next(self._refs)
        self._recent: list[int] = []

    async def run(self, stopping: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._produce(stopping))
            if self._number == 0:
                group.create_task(self._pause_now_and_then(stopping))

    async def _produce(self, stopping: asyncio.Event) -> None:
        steps = [self._bulk, self._singly, self._commit, self._roll_back, self._debounce, self._audit, self._cancel]
        while not stopping.is_set():
            try:
                if await jobs.count(state="waiting") > _BACKLOG:
                    await asyncio.sleep(0.1)
                    continue
                for step in self._random.sample(steps, len(steps)):
                    await step()
            except OUTAGES:
                self._topic = next(self._refs)  # a debounce in doubt may yet land, on top of a later one
                await asyncio.sleep(0.1)

    async def _bulk(self) -> None:
        orders = self._orders(2 * _BATCH)
        self._acknowledge(orders, await jobs.enqueue_many(orders))

    async def _singly(self) -> None:
        orders = [self._payment(quirk) for quirk in self._quirks(20)]
        answers = await asyncio.gather(*map(jobs.enqueue, orders), return_exceptions=True)
        self._acknowledge(orders, [answer if isinstance(answer, int) else None for answer in answers])
        for answer in answers:
            if isinstance(answer, BaseException):
                raise answer

    async def _commit(self) -> None:
        orders, undone = self._orders(_BATCH), self._doomed(5)
        async with jobs.transaction():
            ids = await jobs.enqueue_many(orders)
            await self._enqueue_and_undo(undone)
        self._acknowledge(orders, ids)

    async def _roll_back(self) -> None:
        await self._enqueue_and_undo(self._doomed(10))

    async def _enqueue_and_undo(self, orders: list[JobWithOptions]) -> None:
        with suppress(_ChangeOfMind):
            async with jobs.transaction():
                await jobs.enqueue_many(orders)
                raise _ChangeOfMind

    async def _debounce(self) -> None:
        for delay in (0, 0, 0.01):
            job = bank.Reindex(ref=next(self._refs))
            job_id = await jobs.enqueue(job, key=self._topic, replace=True, delay=delay)
            journal.note(self._journal, "acknowledged", [(job.ref, job_id, "debounced")])

    async def _audit(self) -> None:
        book = next(self._refs)
        for _ in range(2):
            async with jobs.transaction() as transaction:
                await transaction.execute("INSERT INTO receipts (book) VALUES ($1)", book)
                await jobs.enqueue(bank.Audit(book=book), unless_waiting=True, priority=5)

    async def _cancel(self) -> None:
        job = self._random.choice([self._payment, self._transfer])(Quirk.DAWDLE)
        if (job_id := await jobs.enqueue(job, priority=5)) is not None:
            self._recent.append(job_id)
        if len(self._recent) > 1 and await jobs.cancel(victim := self._recent.pop(0)):
            journal.note(self._journal, "cancelled", [(victim,)])

    async def _pause_now_and_then(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            await asyncio.sleep(0.5)
            with suppress(*OUTAGES):
                await jobs.pause(PAUSED_QUEUE)
                since = time.time()
                await asyncio.sleep(0.3)
                journal.note(self._journal, "pauses", [(since, time.time())])
                await jobs.resume(PAUSED_QUEUE)

    def _acknowledge(self, orders: list[JobWithOptions], ids: list[int | None]) -> None:
        rows = [(_order(each).ref, id, _fate(_order(each))) for each, id in zip(orders, ids, strict=True) if id]
        journal.note(self._journal, "acknowledged", rows)

    def _doomed(self, count: int) -> list[JobWithOptions]:
        orders = self._orders(count)
        journal.note(self._journal, "rolled_back", [(_order(each).ref,) for each in orders])
        return orders

    def _orders(self, count: int) -> list[JobWithOptions]:
        makers = self._random.choices([self._payment, self._transfer, self._oddity], [91, 6, 3], k=count)
        return [make(quirk) for make, quirk in zip(makers, self._quirks(count), strict=True)]

    def _quirks(self, count: int) -> list[Quirk]:
        return self._random.choices(list(_QUIRKS), list(_QUIRKS.values()), k=count)

    def _payment(self, quirk: Quirk) -> JobWithOptions:
        return bank.Payment(ref=next(self._refs), quirk=quirk).using()

    def _transfer(self, quirk: Quirk) -> JobWithOptions:
        chance = self._random
        place = int(chance.random() ** 1.5 * ACCOUNTS_EACH)  # the first lanes are the busiest
        kind = bank.StandingOrder if place < _STRICT_ACCOUNTS else bank.Transfer
        account, payee = self._number * ACCOUNTS_EACH + place, chance.randrange(PRODUCERS * ACCOUNTS_EACH)
        job = kind(ref=next(self._refs), quirk=quirk, account=account, payee=payee, amount=-chance.randint(1, 1000))
        return job.using(priority=chance.choice([0, 0, 1]), queue=PAUSED_QUEUE if chance.random() < 0.02 else None)

    def _oddity(self, quirk: Quirk) -> JobWithOptions:
        ref, roll = next(self._refs), self._random.random()
        if roll < 0.03:
            return bank.Forgery(ref=ref).using()
        if roll < 0.06:
            return bank.Query(ref=ref, quirk=Quirk.SWALLOW_TIMEOUT).using()
        if roll < 0.075:
            return bank.Fee(ref=ref).using()
        if roll < 0.4:
            return bank.Offer(ref=ref, quirk=quirk).using(priority=self._random.choice([-1, 1]))
        return bank.Payment(ref=ref, quirk=quirk).using(queue=PAUSED_QUEUE, delay=self._random.random() / 5)


def _order(item: JobWithOptions) -> Order:
    assert isinstance(item.job, Order)
    return item.job


def _fate(order: Order) -> str:
    if isinstance(order, bank.Forgery):
        return "dead"
    if order.quirk is Quirk.CANCEL:
        return "cancelled"
    return "either" if isinstance(order, bank.Offer) else "completed"
