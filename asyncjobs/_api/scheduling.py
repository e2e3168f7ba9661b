"""Recurring jobs."""

import inspect
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Unpack

from asyncjobs._api.enqueuing import Enqueuing
from asyncjobs._cadence import Cadence, to_zone
from asyncjobs._errors import ConfigurationError, JobNotFound
from asyncjobs._job import Job, JobWithOptions
from asyncjobs._names import to_name
from asyncjobs._new_jobs import new_job, wants_key
from asyncjobs._options import EnqueueOptions, check_options, to_flag
from asyncjobs._records import ScheduleRecord, to_datetime
from asyncjobs._schedule import JobSource, Schedule


class Scheduling(Enqueuing):
    def schedule(
        self,
        job: JobSource,
        cadence: Cadence | None = None,
        *,
        name: str | None = None,
        timezone: str | tzinfo | None = None,
        immediately: bool = False,
        **options: Unpack[EnqueueOptions],
    ) -> None:
        """Have workers enqueue `job`, or what calling it gives, at each tick of the cadence."""
        checked = check_options(options)
        if isinstance(job, Job | JobWithOptions):
            kind = new_job(job, checked, None, None).kind  # also refuses now what could not be enqueued later
        elif isinstance(job, type) and issubclass(job, Job):
            kind = job.__job_type__.kind
        elif not callable(job):
            raise ConfigurationError(f"schedule takes a job or a function that makes one, not {type(job).__name__}")
        elif name is None:
            raise ConfigurationError("a schedule whose job comes from a function needs a name=")
        if callable(job):
            _check_factory(job)
            wants_key(checked)
        name = kind if name is None else to_name(name, "a schedule's name")
        if not isinstance(cadence, Cadence):
            raise ConfigurationError(f"schedule {name!r} needs a cadence, such as every(hours=1) or daily('03:00')")
        if name in self._app.schedules:
            raise ConfigurationError(f"two schedules have the name {name!r}; give one another name=")
        zone = self._app.settings.timezone if timezone is None else to_zone(timezone)
        cadence.next_after(datetime.now(UTC), zone)  # refuses one whose only times this zone's clocks skip
        at_once = to_flag(immediately, "immediately") or cadence.immediately
        self._app.schedules[name] = Schedule(name, job, cadence, zone, at_once, checked)

    async def schedules(self) -> list[ScheduleRecord]:
        """Each schedule with its last and next run. A process that declares none gets those that workers stored."""
        store, declared = self._app.store, self._app.schedules
        stored = {row[0]: tuple(row) for row in await store.read("schedules.list", {})}
        if not declared:
            return [
                ScheduleRecord(name, cadence, zone, to_datetime(last_run_at), to_datetime(next_run_at), False)
                for name, cadence, zone, _, last_run_at, next_run_at in stored.values()
            ]
        now, records = await store.now(), []
        for name, schedule in sorted(declared.items()):
            tick_at, last_run_at = stored[name][3:5] if name in stored else (schedule.first_tick_at(now), None)
            cadence, zone = str(schedule.cadence), str(schedule.timezone)
            records.append(
                ScheduleRecord(name, cadence, zone, to_datetime(last_run_at), schedule.due(tick_at, now), True)
            )
        return records

    async def run_schedule(self, name: str) -> int | None:
        """Enqueue a schedule's job now, leaving its ticks as they are. Returns what `enqueue` would."""
        schedule = self._app.schedules.get(to_name(name, "a schedule's name"))
        if schedule is None:
            known = ", ".join(sorted(self._app.schedules)) or "none"
            raise JobNotFound(f"there is no schedule named {name!r}; this process declares {known}")
        return (await self._write([await schedule.make_job()], None))[0]


def _check_factory(factory: Callable[..., object]) -> None:
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        name = getattr(factory, "__qualname__", "the function")
        raise ConfigurationError(f"a schedule calls {name} without arguments, but it is {error}") from None
