"""What reading the queue returns."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple, overload


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    DEAD = "dead"

    @property
    def finished(self) -> bool:
        return self not in (State.WAITING, State.RUNNING)


class Progress(NamedTuple):
    done: float
    total: float | None
    message: str | None


@dataclass(frozen=True, slots=True)
class Failure:
    """One failed attempt."""

    attempt: int
    at: datetime
    error: str
    traceback: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class JobRecord:
    id: int
    kind: str
    payload: dict[str, Any] = field(repr=False)
    state: State
    queue: str
    lane: str | None
    priority: int
    attempts: int
    run_at: datetime
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    expires_at: datetime | None
    user_id: str | None
    tenant: str | None
    progress: Progress | None
    #: Each failed attempt, oldest first.
    errors: tuple[Failure, ...] = field(repr=False)
    #: Why it died or was cancelled; for a job that has not ended, its last failure.
    error: str | None
    result: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class QueueStats:
    waiting: int = 0
    running: int = 0
    completed: int = 0
    cancelled: int = 0
    dead: int = 0
    #: The waiting jobs whose time has come.
    due: int = 0
    oldest_due_age: timedelta | None = None
    paused: bool = False


@dataclass(frozen=True, slots=True)
class Activity:
    """What ended in one minute. `failed` counts the attempts that were followed by a retry."""

    minute: datetime
    completed: int = 0
    cancelled: int = 0
    dead: int = 0
    failed: int = 0


@dataclass(frozen=True, slots=True)
class LaneRecord:
    name: str
    waiting: int
    running_id: int | None
    running_kind: str | None
    next_run_at: datetime | None


@dataclass(frozen=True, slots=True)
class ScheduleRecord:
    name: str
    cadence: str
    timezone: str
    last_run_at: datetime | None
    next_run_at: datetime
    #: Whether this process declares it, and so can run it.
    declared: bool


def to_record(row: Iterable[Any]) -> JobRecord:
    """Rows can be edited by hand, so nothing that is unreadable here keeps the rest from being shown."""
    id, kind, payload, state, queue, lane, priority, attempts, *rest = row
    run_at, created_at, started_at, finished_at, expires_at, user_id, tenant, progress, failures, error, result = rest
    fields, report, errors = _from_json(payload), _from_json(progress), _to_failures(failures)
    if finished_at is None and errors:
        error = errors[-1].error
    return JobRecord(
        id=id,
        kind=kind,
        payload=fields if isinstance(fields, dict) else {} if payload is None else {"unreadable": payload},
        state=State(state) if state in State._value2member_map_ else State.DEAD,
        queue=queue,
        lane=lane,
        priority=priority,
        attempts=attempts,
        run_at=to_datetime(run_at),
        created_at=to_datetime(created_at),
        started_at=to_datetime(started_at),
        finished_at=to_datetime(finished_at),
        expires_at=to_datetime(expires_at),
        user_id=user_id,
        tenant=tenant,
        progress=Progress(*report) if isinstance(report, list) and len(report) == 3 else None,
        errors=errors,
        error=error,
        result=_from_json(result),
    )


@overload
def to_datetime(epoch: float) -> datetime: ...
@overload
def to_datetime(epoch: None) -> None: ...
def to_datetime(epoch: float | None) -> datetime | None:
    if epoch is None:
        return None
    try:
        return datetime.fromtimestamp(epoch, UTC)
    except (OverflowError, ValueError, OSError):
        return (datetime.max if epoch > 0 else datetime.min).replace(tzinfo=UTC)


def _to_failures(lines: str | None) -> tuple[Failure, ...]:
    failures = []
    for line in lines.split("\n") if lines else ():
        with suppress(ValueError, TypeError):  # a very long list is cut at its start, in mid-line
            at, _, details = line.partition(" ")
            attempt, error, traceback = json.loads(details)
            failures.append(Failure(attempt, to_datetime(float(at)), error, traceback))
    return tuple(failures)


def _from_json(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        return None
