"""What a handler is told about its run."""

import json
import math
from typing import Any, Generic, Unpack

from typing_extensions import TypeVar

from asyncjobs._errors import ConfigurationError
from asyncjobs._job import Job, JobWithOptions
from asyncjobs._log import storable
from asyncjobs._new_jobs import new_job
from asyncjobs._options import EnqueueOptions, check_options
from asyncjobs._principal import Principal, current_principal
from asyncjobs._run import Death, Run
from asyncjobs._unit_of_work import UnitOfWork, live

StateT = TypeVar("StateT", default=Any, covariant=True)


class Context(Generic[StateT]):
    """A handler's second argument. `Context[Deps]` types `ctx.state`."""

    __slots__ = ("_run", "db")

    def __init__(self, run: Run) -> None:
        self._run = run
        #: The unit of work.
        self.db = UnitOfWork(run)

    @property
    def id(self) -> int:
        """The job's id: the same in every attempt and never reused, so it serves as an idempotency key."""
        return self._run.id

    @property
    def attempt(self) -> int:
        """1 for the first."""
        return self._run.attempt

    @property
    def kind(self) -> str:
        return self._run.kind

    @property
    def queue(self) -> str:
        return self._run.queue

    @property
    def lane(self) -> str | None:
        return self._run.lane

    @property
    def principal(self) -> Principal | None:
        """Whom the job runs for."""
        return self._run.principal

    @property
    def state(self) -> StateT:
        """What was passed as `jobs.worker(state=...)`."""
        state: StateT = self._run.workplace.state
        return state

    @property
    def death(self) -> Death | None:
        """In an `on_dead` hook, the dead job's id and error."""
        return self._run.death

    def enqueue_on_commit(self, job: Job | JobWithOptions, **options: Unpack[EnqueueOptions]) -> None:
        """Enqueue a job as part of the unit of work: exactly once, and only if this job completes."""
        run = live(self._run)
        row = new_job(job, check_options(options), current_principal(), run.workplace.app.telemetry.origin())
        if run.follow_ups is None:
            run.follow_ups = []
        run.follow_ups.append(row)

    def report(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Publish progress. It never waits, so call it as often as you like."""
        if not all(
            isinstance(number, int | float) and math.isfinite(number)
            for number in (done, 0 if total is None else total)
        ):
            raise ConfigurationError("done and total must be finite numbers")
        run = self._run
        if not run.ended:
            run.progress = json.dumps([done, total, None if message is None else storable(str(message))])
            run.workplace.on_progress(run)
