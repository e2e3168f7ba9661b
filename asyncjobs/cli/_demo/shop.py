"""The demo's app: a shop whose orders become invoices. Its SQL is an app's, and the same on both databases."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass

from asyncjobs import Context, Job, Jobs

#: How many orders each customer places.
CUSTOMERS = {
    "Anvil Works": 40,
    "Bluebell Bakery": 24,
    "Copper Kettle": 34,
    "Driftwood Books": 16,
    "Evergreen Tools": 30,
    "Foxglove Farm": 20,
    "Granite Cycles": 26,
    "Harbour Coffee": 10,
}
ORDERS = sum(CUSTOMERS.values())


class CreateInvoice(Job, lane=lambda job: f"customer:{job.customer}"):
    order_id: int
    customer: str


class TaxServiceDown(Exception):
    """The trouble that the demo stages."""


@dataclass(frozen=True, slots=True)
class Check:
    passed: bool
    finding: str


class Shop:
    def __init__(self, jobs: Jobs, table_prefix: str) -> None:
        self._jobs = jobs
        self._orders, self._invoices = f"{table_prefix}orders", f"{table_prefix}invoices"
        #: By customer: the latest attempt, and how many have failed.
        self.doing: dict[str, tuple[int, int]] = {}
        self.failures = Counter[str]()
        jobs.handler(self.create_invoice)

    async def create_invoice(self, job: CreateInvoice, ctx: Context) -> None:
        self.doing[job.customer] = job.order_id, ctx.attempt
        # Reading the last number and adding one is safe only because a lane runs one job at a time.
        cents, last_number = (
            await ctx.db.fetch(
                f"SELECT cents, (SELECT coalesce(max(number), 0) FROM {self._invoices} WHERE customer = $2)"
                f" FROM {self._orders} WHERE id = $1",
                job.order_id,
                job.customer,
            )
        )[0]
        invoice = (job.order_id, job.customer, last_number + 1, cents)
        ctx.db.add(f"INSERT INTO {self._invoices} VALUES ($1, $2, $3, $4)", *invoice)
        await asyncio.sleep(random.uniform(0.03, 0.09))  # stands for the call to a tax service
        if ctx.attempt <= (job.order_id % 11 == 0) + (job.order_id % 55 == 0):
            self.failures[job.customer] += 1
            raise TaxServiceDown

    async def open(self) -> None:
        async with self._jobs.transaction() as tx:
            await tx.execute(f"CREATE TABLE {self._orders} (id integer PRIMARY KEY, customer text, cents integer)")
            # No unique constraint: only the queue keeps an invoice from being written twice.
            await tx.execute(
                f"CREATE TABLE {self._invoices} (order_id integer, customer text, number integer, cents integer)"
            )

    async def close(self) -> None:
        async with self._jobs.transaction() as tx:
            for table in (self._orders, self._invoices):
                await tx.execute(f"DROP TABLE IF EXISTS {table}")

    async def place_orders(self) -> None:
        customers = list(Counter(CUSTOMERS).elements())
        random.shuffle(customers)
        work = [CreateInvoice(order_id=id, customer=customer) for id, customer in enumerate(customers, 1)]
        rows = ", ".join(f"(${n + 1}, ${n + 2}, ${n + 3})" for n in range(0, 3 * ORDERS, 3))
        values = [value for job in work for value in (job.order_id, job.customer, random.randrange(500, 50_000))]
        async with self._jobs.transaction() as tx:
            await tx.execute(f"INSERT INTO {self._orders} VALUES {rows}", *values)
            await self._jobs.enqueue_many(work, unless_waiting=True)

    async def repeat_first_order(self) -> Check:
        async with self._jobs.transaction() as tx:
            customer = await tx.fetchval(f"SELECT customer FROM {self._orders} WHERE id = 1")
        id = await self._jobs.enqueue(CreateInvoice(order_id=1, customer=customer), unless_waiting=True)
        outcome = "turned away, since the same work is waiting" if id is None else f"wrongly accepted as job {id}"
        return Check(id is None, f"Enqueued order 1 again: {outcome}")

    async def invoiced(self) -> Counter[str]:
        """How many invoices are committed, by customer."""
        async with self._jobs.transaction() as tx:
            rows = await tx.fetch(f"SELECT customer, count(*) FROM {self._invoices} GROUP BY customer")
        return Counter({row[0]: row[1] for row in rows})

    async def audit(self) -> list[Check]:
        """Judged from the database alone, not from what the handlers believe."""
        async with self._jobs.transaction() as tx:
            orders = Counter(map(tuple, await tx.fetch(f"SELECT id, customer, cents FROM {self._orders}")))
            invoices = await tx.fetch(f"SELECT order_id, customer, cents, number FROM {self._invoices}")
        written = Counter(tuple(row)[:3] for row in invoices)
        missing, extra = (orders - written).total(), (written - orders).total()
        totals = Counter(row[1] for row in invoices)
        expected = {(customer, n + 1) for customer, total in totals.items() for n in range(total)}
        gaps = len(expected - {(row[1], row[3]) for row in invoices})
        records = await self._jobs.find(limit=2 * ORDERS)
        completed, failed = sum(job.state == "completed" for job in records), sum(len(job.errors) for job in records)
        return [
            Check(completed == ORDERS, f"{completed} jobs completed; {failed} attempts failed and were retried"),
            Check(not gaps, f"Each customer's invoice numbers count up from 1: {gaps} skipped or repeated"),
            Check(
                not missing and not extra,
                f"{orders.total()} orders, {len(invoices)} invoices: {missing} missing, {extra} written twice",
            ),
        ]
