"""Reading the queue as a whole."""

from collections import defaultdict
from typing import Any

from asyncjobs._api.filters import check_filters, tenant_in_force
from asyncjobs._app import App
from asyncjobs._names import Key, to_int, to_key
from asyncjobs._records import Activity, LaneRecord, QueueStats, to_datetime
from asyncjobs._store.stats import read_stats


class Overview:
    _app: App

    async def stats(self) -> dict[str, QueueStats]:
        """For each queue that has jobs or is paused: the counts by state, and the age of the oldest due job."""
        return await read_stats(self._app.store.read, tenant_in_force())

    async def activity(self, minutes: int = 60, *, queue: str | None = None) -> list[Activity]:
        """What ended in each of the last minutes, oldest first, for up to a day. A tenant's has no `failed`."""
        store, params = self._app.store, check_filters({"queue": queue})
        this_minute = int(await store.now() // 60)
        since = this_minute - to_int(minutes, "minutes", 1, 1440) + 1
        name = "stats.activity" if params["tenant"] is None else "stats.activity_of_tenant"
        counts: dict[int, dict[str, Any]] = defaultdict(dict)
        for minute, state, number in await store.read(name, params | {"since": since}):
            if state in Activity.__annotations__:
                counts[minute][state] = number
        return [Activity(to_datetime(minute * 60), **counts[minute]) for minute in range(since, this_minute + 1)]

    async def lanes(self, *, limit: int = 100, after: Key | None = None) -> list[LaneRecord]:
        """The lanes that have unfinished jobs, by name. For the next page, pass the last one's name as `after`."""
        params = {
            "limit": to_int(limit, "limit", 1),
            "after": "" if after is None else to_key(after, "after"),
            "tenant": tenant_in_force(),
        }
        return [
            LaneRecord(name, waiting, running_id, running_kind, to_datetime(run_at))
            for name, waiting, running_id, running_kind, run_at in await self._app.store.read("stats.lanes", params)
        ]
