"""The bank's tables and jobs. Every job that completes writes one line of the ledger, and no other does."""

import asyncio
import time
from contextlib import suppress
from contextvars import ContextVar
from enum import StrEnum, auto
from typing import Any

from asyncjobs import CallNext, CancelJob, Context, Job, Jobs, Retry, Snooze, every

LEASE = 2.0
TICK = 0.5
OFFER_LIFE = 0.5
PAUSED_QUEUE = "reports"
PRODUCERS = 2
ACCOUNTS_EACH = 1000

# The ledger has no unique constraint, so that an effect that is doubled stays there to be found.
TABLES = (
    "CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL)",
    "CREATE TABLE receipts (book bigint NOT NULL)",
    "CREATE INDEX receipts_book ON receipts (book)",
    """CREATE TABLE ledger (
        line {serial}, job bigint NOT NULL, attempt integer NOT NULL, began double precision NOT NULL,
        kind text NOT NULL, ref bigint NOT NULL, account bigint, amount bigint NOT NULL, failed integer NOT NULL
    )""",
)
_POST = """INSERT INTO ledger (job, attempt, began, kind, ref, account, amount, failed)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"""

# Every setting that matters is given, so that no ASYNCJOBS_* variable steers a run.
jobs = Jobs(
    schema="asyncjobs",
    notify=True,
    max_attempts=25,
    lease=LEASE,
    poll_interval=0.2,
    base_retry_delay=0.02,
    max_retry_delay=0.5,
    retention=None,
    pool_size=8,
)
_began: ContextVar[float] = ContextVar("began")


class Quirk(StrEnum):
    """What a handler does besides its work."""

    NONE = auto()
    DAWDLE = auto()
    OPEN_TRANSACTION = auto()
    SNOOZE = auto()
    CANCEL = auto()
    # These spoil the first attempt.
    RAISE = auto()
    RAISE_IN_TRANSACTION = auto()
    RETRY = auto()
    BAD_STATEMENT = auto()
    SWALLOW_TIMEOUT = auto()


_SPOILERS = {Quirk.RAISE, Quirk.RAISE_IN_TRANSACTION, Quirk.RETRY, Quirk.BAD_STATEMENT, Quirk.SWALLOW_TIMEOUT}


class Order(Job):
    #: Rises with each job that a producer makes, and is no other producer's.
    ref: int
    quirk: Quirk = Quirk.NONE


class Payment(Order):
    """Has no lane."""


class Query(Order, timeout=0.3):
    pass


class Offer(Order, expires=OFFER_LIFE, priority=-1):
    pass


class Reindex(Order):
    """Debounced."""


class Forgery(Order, max_attempts=2):
    """Always dies."""


class Movement(Order, lane=lambda job: job.account):
    account: int
    amount: int


class Transfer(Movement):
    payee: int


class StandingOrder(Transfer, hold_lane=True):
    pass


class Credit(Movement):
    """A transfer's other half."""


class Audit(Job):
    """Enqueued unless waiting, with each receipt."""

    book: int


class Tick(Job):
    pass


jobs.schedule(Tick(), every(seconds=TICK), immediately=True)


@jobs.middleware
async def note_the_time(job: Job, ctx: Context, call_next: CallNext) -> Any:
    _began.set(time.time())
    return await call_next()


@jobs.handler
async def serve(job: Payment | Query | Offer | Reindex, ctx: Context) -> None:
    await _carry_out(job, ctx)


@jobs.handler
async def move(job: Transfer | StandingOrder | Credit, ctx: Context) -> None:
    # Read, then write: only the lane keeps this from losing an update.
    balance = await ctx.db.fetchval("SELECT balance FROM accounts WHERE id = $1", job.account)
    ctx.db.add("UPDATE accounts SET balance = $1 WHERE id = $2", balance + job.amount, job.account)
    if isinstance(job, Transfer):
        ctx.enqueue_on_commit(Credit(ref=job.ref, account=job.payee, amount=-job.amount))
    await _carry_out(job, ctx, job.account, job.amount)


@jobs.handler
async def refuse(job: Forgery, ctx: Context) -> None:
    _post(ctx, job.ref, failed=True)
    raise RuntimeError("forged")


@jobs.on_dead
async def report_forgery(job: Forgery, ctx: Context) -> None:
    assert ctx.death is not None
    _post(ctx, ctx.death.id)


@jobs.handler
async def audit(job: Audit, ctx: Context) -> None:
    _post(ctx, ctx.id, job.book, await ctx.db.fetchval("SELECT count(*) FROM receipts WHERE book = $1", job.book))


@jobs.handler
async def tick(job: Tick, ctx: Context) -> None:
    _post(ctx, ctx.id)


def _post(ctx: Context, ref: int, account: int | None = None, amount: int = 0, *, failed: bool = False) -> None:
    ctx.db.add(_POST, ctx.id, ctx.attempt, _began.get(), ctx.kind, ref, account, amount, int(failed))


async def _carry_out(job: Order, ctx: Context, account: int | None = None, amount: int = 0) -> None:
    """Post the job's line, marked if this attempt is going to fail, and then act out its quirk."""
    quirk = job.quirk
    if (quirk in _SPOILERS and ctx.attempt > 1) or (quirk is Quirk.SNOOZE and time.time_ns() // 1000 % 2):
        quirk = Quirk.NONE
    _post(ctx, job.ref, account, amount, failed=quirk in _SPOILERS or quirk in (Quirk.SNOOZE, Quirk.CANCEL))
    match quirk:
        case Quirk.DAWDLE:
            ctx.report(1, 2, "halfway")
            await asyncio.sleep(0.4)
        case Quirk.OPEN_TRANSACTION:
            await ctx.db.begin()
        case Quirk.SNOOZE:
            raise Snooze(0.02)
        case Quirk.CANCEL:
            raise CancelJob("withdrawn")
        case Quirk.RAISE:
            raise RuntimeError("declined")
        case Quirk.RAISE_IN_TRANSACTION:
            await ctx.db.begin()
            raise RuntimeError("declined")
        case Quirk.RETRY:
            raise Retry(0.02)
        case Quirk.BAD_STATEMENT:
            ctx.db.add("INSERT INTO receipts (book) VALUES (NULL)")
        case Quirk.SWALLOW_TIMEOUT:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
