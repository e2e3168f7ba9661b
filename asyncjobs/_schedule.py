"""A recurring job, as declared."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from asyncjobs._cadence import Cadence
from asyncjobs._job import Job, JobWithOptions
from asyncjobs._new_jobs import new_job
from asyncjobs._principal import acting_as
from asyncjobs._records import to_datetime
from asyncjobs._store.inserts import NewJob

JobSource = Job | JobWithOptions | Callable[[], Job | JobWithOptions | Awaitable[Job | JobWithOptions]]


@dataclass(frozen=True, slots=True)
class Schedule:
    name: str
    source: JobSource
    cadence: Cadence
    timezone: ZoneInfo
    immediately: bool
    options: Mapping[str, Any]

    def due(self, tick_at: float | None, now: float) -> datetime:
        """The next tick, given the last. One that has none fires at once."""
        return to_datetime(now) if tick_at is None else self.cadence.next_after(to_datetime(tick_at), self.timezone)

    def first_tick_at(self, now: float) -> float | None:
        return None if self.immediately else now

    async def make_job(self) -> NewJob:
        with acting_as(None):
            job = self.source if isinstance(self.source, Job | JobWithOptions) else self.source()
            return new_job(await job if inspect.isawaitable(job) else job, self.options, None, None)
