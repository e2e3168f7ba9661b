"""The steps of a job's life after it is enqueued. Each takes the `call` of a driver or of an open session."""

import json
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from asyncjobs._records import State
from asyncjobs._store.driver import Call, Row
from asyncjobs._store.outcome import Ended

# A track is 0 for plain jobs and 1 for laned ones; add this for the suspects among them.
SUSPECTS = 2

_FAILURES_KEPT = 256 * 2**10  # characters
_COMPLETE = ("id", "token", "state", "error", "failure", "result", "progress")
_RELEASE = ("id", "token", "delay", "refund", "hold", "suspect", "failure")

#: The priority, due time and id of the last job claimed.
Position = tuple[int, float, int]


class Claim(NamedTuple):
    #: id, kind, queue, lane, payload, attempts, user_id, tenant, rights, trace, seconds waited, and one unused.
    rows: Sequence[Row]
    #: Seconds until another claim would find something, if that is known.
    again_in: float | None
    #: It gave lanes their turn that it did not take itself.
    spare: bool
    #: It met expired jobs.
    expired: bool
    position: Position | None


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


async def claim(
    call: Call,
    *,
    track: int,
    limit: int,
    kinds: list[str],
    queues: list[str] | None,
    token: int,
    lease: float,
    after: Position | None = None,
) -> Claim:
    priority, due, id = after or (None, None, None)
    params = {"track": track, "laned": track % 2 == 1, "limit": limit, "kinds": kinds, "queues": queues}
    *rows, last = await call(
        "claim", params | {"token": token, "lease": lease, "after_priority": priority, "after_due": due, "after_id": id}
    )
    again_in, spare, expired, priority, due, id = json.loads(last[-1])
    position = (priority, due, id) if priority is not None and isinstance(due, float | int) and id else None
    return Claim(rows, again_in, bool(spare), bool(expired), position)


def idle_limit(lease: float) -> int:
    """For how many milliseconds a worker that has gone silent may keep rows locked."""
    return min(int(max(lease, 2) * 1000), 2**31 - 1)


async def end(call: Call, runs: Sequence[Ended], *, impatient: bool = False, lease: float | None = None) -> set[int]:
    """Record the outcomes of runs with distinct ids. Returns the ids that the fence let through.

    With `lease`, the transaction ends if it is then left idle for that long.
    """
    over, back = [], []
    for run in runs:
        state, error, failure, result, delay, refund, hold, suspect = run.outcome
        if state is State.WAITING:
            back.append((run.id, run.token, delay, refund, hold, suspect, failure))
        else:
            over.append((run.id, run.token, state._value_, error, failure, result, run.progress))
    rows: list[Row] = []
    if over:
        params = {"columns": _COMPLETE, "rows": over, "impatient": impatient, "idle_limit": lease and idle_limit(lease)}
        rows += await call("complete", params)
    if back:
        params = {"columns": _RELEASE, "rows": back, "impatient": impatient, "failures_kept": _FAILURES_KEPT}
        rows += await call("release", params)
    return {row[0] for row in rows}


async def renew(call: Call, runs: Collection[Ended], lease: float) -> dict[tuple[int, int], tuple[bool, bool]]:
    """For the (id, token) of each run that still owns its job: whether it was renewed, and is being cancelled."""
    rows = [(run.id, run.token, run.progress) for run in runs]
    owned = await call("renew", {"columns": ("id", "token", "progress"), "rows": rows, "lease": lease})
    return {(id, token): (bool(renewed), bool(cancelling)) for id, token, renewed, cancelling in owned}


async def reap(
    call: Call,
    *,
    before: float,
    kinds: list[str],
    token: int,
    lease: float,
    limit: int,
    own_tokens: Collection[int] = (),
    lost_tokens: Collection[int] = (),
) -> Sequence[Row]:
    """Take over leases that ended before a time of the database's, or that have a lost token."""
    params = {"before": before, "kinds": kinds, "token": token, "lease": lease, "limit": limit}
    return await call("reap", params | {"own_tokens": list(own_tokens), "lost_tokens": list(lost_tokens)})
