"""Counts jobs by queue and state."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from asyncjobs._records import QueueStats
from asyncjobs._store.driver import Call

_MAX_AGE = timedelta.max.days * 86400


async def read_stats(read: Call, tenant: str | None) -> dict[str, QueueStats]:
    params = {"tenant": tenant}
    queues: dict[str, dict[str, Any]] = defaultdict(dict)
    for queue, waiting, running, due, age in await read("stats.backlog", params):
        oldest = timedelta(seconds=min(age, _MAX_AGE)) if due else None
        queues[queue] = {"waiting": waiting, "running": running, "due": due, "oldest_due_age": oldest}
    for queue, state, number in await read("stats.finished" if tenant is None else "stats.finished_of_tenant", params):
        if number and state in ("completed", "cancelled", "dead"):
            queues[queue][state] = number
    for (queue,) in await read("steer.paused", {}):
        if tenant is None or queue in queues:
            queues[queue]["paused"] = True
    return {queue: QueueStats(**queues[queue]) for queue in sorted(queues)}
