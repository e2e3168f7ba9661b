"""`ctx.db`: a handler's reads, and the writes that commit with its job."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from asyncjobs._errors import UsageError
from asyncjobs._log import log
from asyncjobs._names import to_int
from asyncjobs._queries import Queries
from asyncjobs._run import Run
from asyncjobs._store import transitions
from asyncjobs._store.driver import Purpose, Row, Session, WriteRefused
from asyncjobs._store.scope import Scope, enclosing, joined
from asyncjobs._store.writes import Batch, Write, batched, buffered, check_statement


class UnitOfWork(Queries):
    """What is written through it commits exactly once, with the job's completion."""

    __slots__ = ("_run",)

    def __init__(self, run: Run) -> None:
        self._run = run

    def add(self, sql: str, *args: Any, expect: int | None = None) -> None:
        """Buffer a statement, to run when the handler returns. With `expect`, exactly so many rows must change."""
        run = live(self._run)
        write = buffered(sql, args, None if expect is None else to_int(expect, "expect", 0))
        buffer = run if run.scope is None else buffer_of(run)
        if buffer.writes is None:
            buffer.writes = [write]
        else:
            buffer.writes.append(write)

    async def begin(self) -> Any:
        """Open the job's transaction, flush the buffer into it and return the raw connection. The worker commits."""
        async with in_transaction(self._run) as scope:
            return await scope.expose()

    def execute(self, sql: str, *args: Any) -> Coroutine[Any, Any, int]:
        """Run a statement now, after the buffer, inside the job's transaction. Returns the rows changed."""
        write = buffered(sql, args, None)
        self._run.unawaited += 1  # `add` needs no await, so it is easily forgotten here, and the write with it
        return self._execute(write)

    async def _execute(self, write: Write) -> int:
        self._run.unawaited -= 1
        async with in_transaction(self._run) as scope:
            return await scope.session.apply(batched([write]))

    async def save(self) -> None:
        """Flush the buffer. Outside the job's transaction this is permanent at once, and repeats if the job does."""
        run = live(self._run)
        if run.scope is not None:
            async with in_transaction(run):
                return
        if not run.writes:
            return
        _check_save(run)
        _refuse_other_transaction(run)
        app, store = run.workplace.app, run.workplace.store
        with _flushing(run, run) as batches:
            async with store.transaction(run.settings, Purpose.JOB) as scope:
                await scope.session.apply(batches)
                owned = await transitions.renew(scope.session.call, [run], app.settings.lease)
                if not owned or any(cancelling for _, cancelling in owned.values()):
                    raise UsageError(f"{run} has been cancelled or has lost its lease, so nothing was saved")
                live(run)

    async def _fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        run = live(self._run)
        store = run.workplace.store
        check_statement(sql)
        if run.scope is not None:
            async with _turn(run) as scope:
                return await scope.session.fetch(sql, args, first)
        try:
            return await store.driver.query(sql, args, first, run.settings)
        except WriteRefused:
            raise UsageError(
                "fetch only reads outside the job's transaction: to write or lock, call `await ctx.db.begin()` first"
            ) from None


def live(run: Run) -> Run:
    if run.ended or run.interruption is not None:
        raise UsageError(f"{run} has ended or been interrupted, so its context can no longer be used")
    return run


def buffer_of(run: Run) -> Run | Scope:
    """Where the current task's writes are buffered: in its savepoint of the job's transaction, or else in the run."""
    scope = enclosing(run.workplace.store, writing=False, host=run)
    return scope if scope is not None and scope.root is run.scope and scope is not run.scope else run


@contextmanager
def _flushing(run: Run, buffer: Run | Scope) -> Iterator[list[Batch]]:
    writes, buffer.writes = buffer.writes, None
    try:
        yield batched(writes or ())
    except BaseException as error:
        # Part of the buffer is gone, so the job must not complete even if the handler catches this.
        run.spoiled = error if isinstance(error, Exception) else UsageError("a flush of ctx.db was cancelled")
        raise


@asynccontextmanager
async def in_transaction(run: Run, begin: Callable[[], Awaitable[Session]] | None = None) -> AsyncIterator[Scope]:
    """The job's transaction with the buffer flushed into it, opened now by `begin` or the driver if need be."""
    store = live(run).workplace.store
    if run.scope is None:
        _refuse_other_transaction(run)
        run.scope = Scope(store, run.settings)
        try:
            await run.scope.open(begin or (lambda: store.driver.begin(Purpose.JOB)))
        except BaseException:
            run.scope = None
            raise
        run.scope_since = time.monotonic()
    async with _turn(run) as scope:
        with _flushing(run, buffer_of(run)) as batches:
            if batches:
                await scope.session.apply(batches)
        yield scope


@asynccontextmanager
async def _turn(run: Run) -> AsyncIterator[Scope]:
    async with joined(run.workplace.store, writing=True, host=run) as scope:
        live(run)
        if scope is None or scope.root is not run.scope:
            raise UsageError("ctx.db cannot reach the job's transaction from here")
        yield scope


def _refuse_other_transaction(run: Run) -> None:
    if enclosing(run.workplace.store, writing=False, host=run) is not None:
        raise UsageError("ctx.db cannot write inside a separate jobs.transaction(): call `await ctx.db.begin()` first")


def _check_save(run: Run) -> None:
    app, name = run.workplace.app, run.handler.name
    problem = f"{name} calls ctx.db.save() outside the job's transaction, so a retry would repeat what it saves"
    if app.settings.save_outside_transaction == "raise":
        run.spoiled = UsageError(f"{problem}; call `await ctx.db.begin()` first")
        raise run.spoiled
    if app.settings.save_outside_transaction == "warn" and name not in app.warned:
        app.warned.add(name)
        log.warning("%s", problem, extra=run.fields)
