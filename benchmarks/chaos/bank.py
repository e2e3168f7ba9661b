"""The bank's tables and jobs. Every job that completes writes one line of the ledger, and no other does."""

import asyncio
import sqlite3
import time
from contextlib import suppress
from contextvars import ContextVar
from enum import StrEnum, auto
from typing import Any, NamedTuple

import asyncpg

from asyncjobs import CallNext, CancelJob, Context, Job, Jobs, Retry, Snooze, every

LEASE = 2.0
TICK = 0.5
OFFER_LIFE = 0.5
PAUSED_QUEUE = "reports"
PRODUCERS = 2
ACCOUNTS_EACH = 1000

#: After one of these a write may or may not have happened, so nothing is promised about it.
OUTAGES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, sqlite3.Error)

# The ledger has no unique constraint, so that an effect that is doubled stays there to be found.
TABLES = (
    "CREATE TABLE tills (id bigint PRIMARY KEY, fees bigint NOT NULL)",
    "INSERT INTO tills VALUES (0, 0), (1, 0)",
    "CREATE TABLE receipts (book bigint NOT NULL)",
    "CREATE INDEX receipts_book ON receipts (book)",
    """CREATE TABLE ledger (
        line {serial}, job bigint NOT NULL, attempt integer NOT NULL, began double precision NOT NULL,
        kind text NOT NULL, ref bigint NOT NULL, failed integer NOT NULL,
        account bigint, amount bigint NOT NULL, balance bigint
    )""",
    "CREATE INDEX ledger_balance ON ledger (account, line) WHERE balance IS NOT NULL",
)
_POST = """INSERT INTO ledger (job, attempt, began, kind, ref, failed, account, amount, balance)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"""
_BALANCE = "SELECT balance FROM ledger WHERE account = $1 AND balance IS NOT NULL ORDER BY line DESC LIMIT 1"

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


class Declined(Exception):
    """A planned failure."""


class Entry(NamedTuple):
    account: int | None = None
    amount: int = 0
    balance: int | None = None


_BLANK = Entry()


class Order(Job):
    #: Rises with each job that a producer makes, and is no other producer's.
    ref: int
    quirk: Quirk = Quirk.NONE


class Payment(Order):
    """Has no lane."""


class Fee(Order):
    """Fees all meet on two rows, in either order, so their commits wait for each other and can deadlock."""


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
async def oversee(job: Job, ctx: Context, call_next: CallNext) -> Any:
    _began.set(time.time())
    try:
        return await call_next()
    except (Declined, CancelJob, Retry, Snooze, *OUTAGES):
        raise
    except Exception as error:  # a retry would hide it from the checker
        asyncio.get_running_loop().call_exception_handler({"message": "a job failed unplanned", "exception": error})
        raise


@jobs.handler
async def serve(job: Payment | Query | Offer | Reindex, ctx: Context) -> None:
    await _carry_out(job, ctx)


@jobs.handler
async def move(job: Transfer | StandingOrder | Credit, ctx: Context) -> None:
    # Read, then write: only the lane keeps this from losing an update.
    balance = await ctx.db.fetchval(_BALANCE, job.account) or 0
    if isinstance(job, Transfer):
        ctx.enqueue_on_commit(Credit(ref=job.ref, account=job.payee, amount=-job.amount))
    await _carry_out(job, ctx, Entry(job.account, job.amount, balance + job.amount))


@jobs.handler
async def charge(job: Fee, ctx: Context) -> None:
    for till in (ctx.id % 2, 1 - ctx.id % 2):
        ctx.db.add("UPDATE tills SET fees = fees + 1 WHERE id = $1", till, expect=1)
    await _carry_out(job, ctx)


@jobs.handler
async def refuse(job: Forgery, ctx: Context) -> None:
    _post(ctx, job.ref, failed=True)
    raise Declined


@jobs.on_dead
async def report_forgery(job: Forgery, ctx: Context) -> None:
    assert ctx.death is not None
    _post(ctx, ctx.death.id)


@jobs.handler
async def audit(job: Audit, ctx: Context) -> None:
    seen = await ctx.db.fetchval("SELECT count(*) FROM receipts WHERE book = $1", job.book)
    _post(ctx, ctx.id, Entry(job.book, seen))


@jobs.handler
async def tick(job: Tick, ctx: Context) -> None:
    _post(ctx, ctx.id)


def _post(ctx: Context, ref: int, entry: Entry = _BLANK, *, failed: bool = False) -> None:
    ctx.db.add(_POST, ctx.id, ctx.attempt, _began.get(), ctx.kind, ref, int(failed), *entry)


async def _carry_out(job: Order, ctx: Context, entry: Entry = _BLANK) -> None:
    """Post the job's line, marked if this attempt is going to fail, and then act out its quirk."""
    quirk = job.quirk
    if (quirk in _SPOILERS and ctx.attempt > 1) or (quirk is Quirk.SNOOZE and time.time_ns() // 1000 % 2):
        quirk = Quirk.NONE
    _post(ctx, job.ref, entry, failed=quirk in _SPOILERS or quirk in (Quirk.SNOOZE, Quirk.CANCEL))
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
            raise Declined
        case Quirk.RAISE_IN_TRANSACTION:
            await ctx.db.begin()
            raise Declined
        case Quirk.RETRY:
            raise Retry(0.02)
        case Quirk.BAD_STATEMENT:
            ctx.db.add("INSERT INTO receipts (book) VALUES (NULL)")
        case Quirk.SWALLOW_TIMEOUT:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
