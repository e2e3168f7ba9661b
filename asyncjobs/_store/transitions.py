"""The steps of a job's life after it is enqueued. Each takes the `call` of a driver or of an open session."""

import json
import os
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from asyncjobs._records import State
from asyncjobs._store.driver import Call, Row, idle_limit
from asyncjobs._store.outcome import COMPLETED, Ended

# Each track has slots of its own. Add SUSPECTS to either for the track of the suspects among its jobs.
PLAIN_TRACK, LANED_TRACK, SUSPECTS = 0, 1, 2

_FAILURES_KEPT = 256 * 2**10  # characters
_COMPLETE = ("id", "token", "state", "error", "failure", "result", "progress")
_RELEASE = ("id", "token", "delay", "refund", "hold", "suspect", "failure")

_ending = attrgetter(*_COMPLETE[3:-1])
_releasing = attrgetter(*_RELEASE[2:])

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
    #: The ids of the `ending` runs that the fence let through.
    ended: set[int]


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
    ending: Sequence[Ended] = (),
) -> Claim:
    """Lease due jobs. `ending` are runs to move to history first, in the same commit."""
    priority, due, id = after or (None, None, None)
    params = {
        "track": track,
        "laned": track % SUSPECTS == LANED_TRACK,
        "limit": limit,
        "kinds": kinds,
        "queues": queues,
    }
    params |= {"new_token": token, "lease": lease, "after_priority": priority, "after_due": due, "after_id": id}
    *rows, last = await (call("relay", params | _completing(ending, True)) if ending else call("claim", params))
    ended = {row[0] for row in rows[: len(ending)] if len(row) == 1 or row[1] is None}
    again_in, spare, expired, priority, due, id = json.loads(last[-1])
    position = (priority, due, id) if priority is not None and isinstance(due, float | int) and id else None
    return Claim(rows[len(ended) :], again_in, bool(spare), bool(expired), position, ended)


async def end(call: Call, runs: Sequence[Ended], *, impatient: bool = False, lease: float | None = None) -> set[int]:
    """Record the outcomes of runs with distinct ids. Returns the ids that the fence let through.

    With `lease`, the transaction ends if it is then left idle for that long.
    """
    back = [run for run in runs if run.outcome is not COMPLETED and run.outcome.state is State.WAITING]
    rows: list[Row] = []
    if len(back) < len(runs):
        over = [run for run in runs if run.outcome.state is not State.WAITING] if back else runs
        rows += await call("complete", _completing(over, impatient) | {"idle_limit": lease and idle_limit(lease)})
    if back:
        columns = [(run.id, run.token, *_releasing(run.outcome)) for run in back]
        params = {"columns": _RELEASE, "rows": columns, "impatient": impatient, "failures_kept": _FAILURES_KEPT}
        rows += await call("release", params)
    return {row[0] for row in rows}


def _completing(runs: Sequence[Ended], impatient: bool) -> dict[str, Any]:
    rows = [
        (run.id, run.token, None, None, None, None, run.progress)  # the usual outcome need not be spelled out
        if run.outcome is COMPLETED
        else (run.id, run.token, run.outcome.state.value, *_ending(run.outcome), run.progress)
        for run in runs
    ]
    return {"columns": _COMPLETE, "rows": rows, "impatient": impatient}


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
