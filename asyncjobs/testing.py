"""Test an app's jobs on the real store, without a worker running in the background."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, overload

from asyncjobs._api.filters import check_filters
from asyncjobs._errors import UsageError
from asyncjobs._job import Job
from asyncjobs._jobs import Jobs
from asyncjobs._names import to_int
from asyncjobs._payload import decode
from asyncjobs._records import JobRecord, State, to_record
from asyncjobs._run import Workplace
from asyncjobs._store import migrations
from asyncjobs._store.driver import Init, Row
from asyncjobs._store.scope import enclosing
from asyncjobs._store.store import Store, driver_for
from asyncjobs._worker.runner import handlers_context
from asyncjobs._worker.stepper import Stepper

__all__ = ["FakeQueue", "fake"]

JobT = TypeVar("JobT", bound=Job)


@asynccontextmanager
async def fake(
    jobs: Jobs, *, database: str | os.PathLike[str] | Any = None, state: object = None, init: Init | None = None
) -> AsyncIterator["FakeQueue"]:
    """Connect `jobs` to an empty queue, in a throwaway SQLite file or under a throwaway schema in `database`.

    Inside the block, the app's own `connect`, workers and schedules do nothing.
    """
    app = jobs._app
    async with AsyncExitStack() as stack:
        settings = app.settings
        if database is None:
            database = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="asyncjobs-")), "queue.db")
        else:
            settings = settings.model_copy(update={"schema_name": f"asyncjobs_test_{secrets.token_hex(6)}"})
        store = Store(driver_for(database, settings, init), settings)
        await stack.enter_async_context(store.opened(migrate=True))
        if settings is not app.settings:
            stack.push_async_callback(migrations.uninstall, store.driver)
        before = app.connected, app.faked
        app.connected, app.faked, app.faked_state = store, True, None
        try:
            yield FakeQueue(Workplace(app, store, state))
        finally:
            app.connected, app.faked = before


class FakeQueue:
    """What `fake` gives."""

    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace
        self._store = workplace.store

    @overload
    async def enqueued(self) -> list[Job]: ...
    @overload
    async def enqueued(self, job_type: type[JobT]) -> list[JobT]: ...
    async def enqueued(self, job_type: type[Job] | None = None) -> list[Any]:
        """The waiting jobs of a type, or of every type that has a handler, in the order in which they were enqueued."""
        handlers = self._workplace.app.handlers()
        rows = await self._waiting(job_type)
        if job_type is not None:
            return [decode(job_type, row[2]) for row in rows]
        if unknown := {row[1] for row in rows} - handlers.keys():
            raise UsageError(f"{min(unknown)} has no handler, so pass its class to enqueued()")
        return [decode(handlers[row[1]].job_class, row[2]) for row in rows if not handlers[row[1]].is_hook]

    async def records(self, job_type: type[Job] | None = None) -> list[JobRecord]:
        """The records of the waiting jobs, which show their lanes and due times."""
        return [to_record(row) for row in await self._waiting(job_type)]

    async def run(self, *, max_jobs: int = 1000) -> int:
        """Run the waiting jobs and their follow-ups one at a time, ignoring delays. Returns how many runs there were.

        What fails a job is recorded as usual, and then raised.
        """
        if enclosing(self._store, writing=False) is not None:
            raise UsageError("run() cannot be called inside a transaction: its jobs are not committed yet")
        given = self._workplace
        work = Stepper(given if given.state is not None else replace(given, state=given.app.faked_state)).work(
            to_int(max_jobs, "max_jobs", 1)
        )
        return await asyncio.create_task(work, context=handlers_context())

    async def _waiting(self, job_type: type[Job] | None) -> Sequence[Row]:
        params = check_filters({"state": State.WAITING, "kind": job_type}) | {"tenant": None, "limit": 2**31 - 1}
        return await self._store.read("find.records", params)
