"""Writes new jobs."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from asyncjobs._store.bell import LANED, PLAIN
from asyncjobs._store.driver import Call

# The most that one statement carries.
MAX_ROWS = 2000
_MAX_BYTES = 8 * 2**20


class NewJob(NamedTuple):
    payload: str
    kind: str
    queue: str
    lane: str | None = None
    priority: int = 0
    waiting_key: str | None = None
    at: float | None = None
    delay: float | None = 0.0
    expires_at: float | None = None
    expires_in: float | None = None
    user_id: str | None = None
    tenant: str | None = None
    rights: str | None = None
    trace: str | None = None
    replace: bool = False


_lane_of = attrgetter("lane")
_COLUMNS = (*NewJob._fields[:-1], "leads_lane")


def signal_for(jobs: Sequence[NewJob]) -> int:
    return sum({PLAIN if lane is None else LANED for lane in set(map(_lane_of, jobs))})


def fit_one_statement(jobs: Sequence[NewJob]) -> bool:
    return len(next(_parts(jobs))) == len(jobs)


def _parts(jobs: Sequence[NewJob]) -> Iterator[Sequence[NewJob]]:
    """The jobs in order, in parts of a size that one statement can carry."""
    start = size = 0
    for index, job in enumerate(jobs):
        if index - start == MAX_ROWS or size > _MAX_BYTES:
            yield jobs[start:index]
            start, size = index, 0
        size += len(job.payload)
    yield jobs[start:]


async def insert(
    call: Call, jobs: Sequence[NewJob], *, hold: bool = False, impatient: bool = False, signal: str | None = None
) -> list[int | None]:
    """Write the jobs in one statement. Returns each one's id, or None where the same work waits.

    `hold` keeps twins from starting until the transaction ends, and `impatient` gives up on another's lock at once.
    """
    first, shared = jobs[0], jobs[0][1:]
    if first.lane is None and first.waiting_key is None and not [job for job in jobs if job[1:] != shared]:
        params = dict(zip(NewJob._fields, first, strict=True), payloads=[job[0] for job in jobs], signal=signal)
        return sorted([row[0] for row in await call("enqueue.alike", params)])
    return await _insert_any(call, jobs, hold, impatient, signal)


async def _insert_any(
    call: Call, jobs: Sequence[NewJob], hold: bool, impatient: bool, signal: str | None
) -> list[int | None]:
    rows: list[tuple[Any, ...]] = []
    lanes: set[str | None] = {None}
    places: dict[str, int] = {}
    replaced: list[str] = []
    for job in jobs:
        key = job.waiting_key
        if key is not None:
            if job.replace:
                replaced.append(key)
            if key in places:  # a twin within the batch
                if job.replace:
                    _, _, queue, _, priority, *_, leads_lane = rows[places[key]]
                    rows[places[key]] = (*job._replace(queue=queue, priority=priority)[:-1], leads_lane)
                continue
            places[key] = len(rows)
        if job.lane in lanes:
            rows.append((*job[:-1], None))
        else:
            lanes.add(job.lane)
            rows.append((*job[:-1], True))

    written = await call(
        "enqueue.any",
        {
            "columns": _COLUMNS,
            "rows": rows,
            "keys": list(places) or None,
            "replaced": replaced or None,
            "hold": hold,
            "impatient": impatient,
            "signal": signal,
        },
    )
    if not places:
        return sorted([row[0] for row in written])
    plain = iter(sorted([id for id, key in written if key is None]))
    keyed = {key: id for id, key in written}
    ids: list[int | None] = []
    for job in jobs:
        if job.waiting_key is None:
            ids.append(next(plain))
        else:
            first = places.pop(job.waiting_key, None) is not None
            ids.append(keyed.get(job.waiting_key) if first or job.replace else None)
    return ids


async def insert_all(call: Call, jobs: Sequence[NewJob], *, signal: str | None = None) -> list[int | None]:
    """Write any number of jobs inside a transaction."""
    return [id for part in _parts(jobs) for id in await insert(call, part, hold=True, signal=signal)]
