"""Enqueuing, alone and in transactions."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Literal, Unpack, overload

from asyncjobs._app import App
from asyncjobs._errors import ConfigurationError
from asyncjobs._job import Job, JobWithOptions
from asyncjobs._names import Key
from asyncjobs._new_jobs import new_job
from asyncjobs._options import EnqueueOptions, Placement, check_options
from asyncjobs._principal import current_principal
from asyncjobs._store.driver import Purpose
from asyncjobs._store.inserts import NewJob
from asyncjobs._store.scope import ambient_run
from asyncjobs._telemetry import send_span
from asyncjobs._transaction import Transaction
from asyncjobs._unit_of_work import buffer_of, in_transaction

_JOBS_PER_TURN = 500  # how many are encoded before the event loop gets a turn


class Enqueuing:
    _app: App

    @overload
    async def enqueue(
        self,
        job: Job,
        *,
        connection: object = None,
        unless_waiting: Literal[False] = False,
        **options: Unpack[Placement],
    ) -> int: ...
    @overload
    async def enqueue(
        self, job: Job, *, connection: object = None, key: Key, replace: Literal[True], **options: Unpack[Placement]
    ) -> int: ...
    @overload
    async def enqueue(
        self, job: Job | JobWithOptions, *, connection: object = None, **options: Unpack[EnqueueOptions]
    ) -> int | None: ...
    async def enqueue(self, job: Job | JobWithOptions, *, connection: object = None, **options: Any) -> int | None:
        """Add a job. Returns its id once it is durable or in the caller's transaction; None if the same work waits."""
        row = new_job(job, check_options(options), current_principal(), self._app.telemetry.origin())
        return (await self._write([row], connection))[0]

    @overload
    async def enqueue_many(
        self, items: Iterable[Job], *, connection: object = None, **options: Unpack[Placement]
    ) -> list[int]: ...
    @overload
    async def enqueue_many(
        self, items: Iterable[Job | JobWithOptions], *, connection: object = None, **options: Unpack[EnqueueOptions]
    ) -> list[int | None]: ...
    async def enqueue_many(
        self, items: Iterable[Job | JobWithOptions], *, connection: object = None, **options: Any
    ) -> list[int] | list[int | None]:
        """Add all of the jobs or none. Returns what `enqueue` would for each, in order."""
        if isinstance(items, Job | JobWithOptions):
            raise ConfigurationError("enqueue_many takes a collection of jobs; for one job, use enqueue")
        checked, principal, origin = check_options(options), current_principal(), self._app.telemetry.origin()
        rows = []
        for item in items:
            rows.append(new_job(item, checked, principal, origin))
            if len(rows) % _JOBS_PER_TURN == 0:
                await asyncio.sleep(0)
        return await self._write(rows, connection)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """A transaction that every enqueue awaited inside it joins. Inside another, or a job's, it is a savepoint."""
        store, run = self._app.store, ambient_run.get()
        if run is not None and run.scope is not None and not run.ended and buffer_of(run).writes:
            async with in_transaction(run):
                pass  # flushes, so that what was buffered before the savepoint also runs before it
        purpose = Purpose.APP if run is None else Purpose.BESIDE_JOB
        async with store.transaction(self._app.settings_for(current_principal()), purpose) as scope:
            yield Transaction(scope)
        if scope.writes:
            outer = buffer_of(run)
            outer.writes = [*(outer.writes or ()), *scope.writes]

    async def _write(self, rows: list[NewJob], connection: object) -> list[int | None]:
        app, store = self._app, self._app.store
        if not rows:
            return []
        if (tracer := app.telemetry.tracer()) is None:
            ids = await store.enqueue(rows, connection)
        else:
            with send_span(tracer, [*rows]):
                if rows[0].trace is None:  # the app has no span of its own to link to
                    origin = app.telemetry.origin()
                    rows = [row._replace(trace=origin) for row in rows]
                ids = await store.enqueue(rows, connection)
        app.count_enqueued(rows, ids)
        return ids
