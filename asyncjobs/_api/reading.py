"""Reading jobs."""

import asyncio
from typing import Unpack

from asyncjobs._api.filters import Filters, check_filters, tenant_in_force
from asyncjobs._app import App
from asyncjobs._durations import Duration, to_seconds
from asyncjobs._errors import JobNotFound, UsageError
from asyncjobs._names import to_int, to_job_id
from asyncjobs._records import JobRecord, to_record
from asyncjobs._store.scope import ambient_run, enclosing

_BRIEF = 4096


class Reading:
    _app: App

    async def get(self, id: int) -> JobRecord | None:
        """The job with this id, or None."""
        params = {"ids": [to_job_id(id)], "tenant": tenant_in_force(), "limit": 1}
        rows = await self._app.store.read("find.records", params)
        return to_record(rows[0]) if rows else None

    async def find(
        self,
        *,
        limit: int = 100,
        after: int | None = None,
        newest_first: bool = False,
        brief: bool = False,
        **filters: Unpack[Filters],
    ) -> list[JobRecord]:
        """Jobs by id. For the next page, pass the last one's id as `after`.

        `brief` is for lists: it leaves out payloads and results over 4 kB, and all but the latest errors.
        """
        params = check_filters(filters) | {"limit": to_int(limit, "limit", 1), "newest_first": bool(newest_first)}
        params["longest"] = _BRIEF if brief else None
        if after is not None:
            params["before" if newest_first else "after"] = to_int(after, "after", 0, 2**63 - 1)
        return [to_record(row) for row in await self._app.store.read("find.records", params)]

    async def count(self, **filters: Unpack[Filters]) -> int:
        """How many jobs `find` would give in all."""
        return int((await self._app.store.read("find.count", check_filters(filters)))[0][0])

    async def wait(self, id: int, timeout: Duration | None = None) -> JobRecord:
        """The job's record once it has finished, in any process. A TimeoutError leaves the job alone."""
        id, store = to_job_id(id), self._app.store
        seconds = None if timeout is None else to_seconds(timeout, "timeout")
        run, scope = ambient_run.get(), enclosing(store, writing=False)
        if seconds == 0 or scope is not None or (run is not None and not run.ended):
            record = await self.get(id)
            if record is None:
                raise JobNotFound(f"there is no job {id}")
            if record.state.finished:
                return record
            if run is not None and not run.ended and run.workplace.store is store:
                if run.id == id:
                    raise UsageError(f"job {id} cannot wait for itself")
                if self._app.faked:
                    raise UsageError(f"the test kit runs jobs one at a time, so job {id} cannot end before this one")
                if run.lane is not None and run.lane == record.lane:
                    raise UsageError(f"job {id} is behind this one in their lane, so the wait would never end")
            if scope is not None and store.driver.one_writer:
                raise UsageError(f"job {id} cannot run before this transaction commits, so wait after it")
        try:
            async with asyncio.timeout(seconds):
                return await store.watcher.wait(id, tenant_in_force())
        except TimeoutError:
            raise TimeoutError(f"job {id} has not finished within {seconds:g} s") from None
        except JobNotFound:
            if scope is not None:
                raise UsageError(f"job {id} is not committed yet, so wait after the transaction") from None
            raise
