"""The arguments of `jobs.worker`, checked."""

from collections.abc import Iterable
from dataclasses import dataclass

from asyncjobs._durations import Duration, to_seconds
from asyncjobs._errors import ConfigurationError
from asyncjobs._names import to_int, to_name

_MAX_SLOTS = 100_000


@dataclass(frozen=True, slots=True)
class WorkerOptions:
    concurrency: int
    lane_concurrency: int
    queues: list[str] | None
    shutdown_grace: float | None

    @classmethod
    def check(
        cls, concurrency: int, lane_concurrency: int, queues: Iterable[str] | None, shutdown_grace: Duration | None
    ) -> "WorkerOptions":
        if queues is not None:
            queues = [to_name(queue, "queue") for queue in ([queues] if isinstance(queues, str) else queues)]
            if not queues:
                raise ConfigurationError("queues is empty, so the worker would run nothing; None means all queues")
        return cls(
            to_int(concurrency, "concurrency", 1, _MAX_SLOTS),
            to_int(lane_concurrency, "lane_concurrency", 1, _MAX_SLOTS),
            queues,
            None if shutdown_grace is None else to_seconds(shutdown_grace, "shutdown_grace"),
        )
