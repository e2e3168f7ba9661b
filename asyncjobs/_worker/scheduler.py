"""Fires the schedules' ticks. There is no leader: every worker tries, and one moves each tick."""

import asyncio
import time

from asyncjobs._records import to_datetime
from asyncjobs._run import Workplace
from asyncjobs._schedule import Schedule
from asyncjobs._store import inserts
from asyncjobs._store.driver import Row
from asyncjobs._worker.loops import Complaints

# The database's clock decides, so read it again now and then.
_LONGEST_SLEEP = 60.0


class Scheduler:
    def __init__(self, workplace: Workplace) -> None:
        self._app, self._store, self._driver = workplace.app, workplace.store, workplace.store.driver
        self._complaints = Complaints()
        self._lock = asyncio.Lock()
        self._next_look = 0.0
        self._known = 0
        self.tried = asyncio.Event()

    async def step(self) -> None:
        try:
            await self.fire_due()
        finally:
            self.tried.set()
        # Waking at each poll, without a query, is how it learns of schedules that are declared later.
        await asyncio.sleep(min(self._next_look - time.monotonic(), self._app.settings.poll_interval))

    async def fire_due(self) -> None:
        async with self._lock:
            schedules = list(self._app.schedules.values())
            if time.monotonic() < self._next_look and len(schedules) == self._known:
                return
            pause = await self._look(schedules) if schedules else _LONGEST_SLEEP
            self._next_look, self._known = time.monotonic() + min(pause, _LONGEST_SLEEP), len(schedules)

    async def _look(self, schedules: list[Schedule]) -> float:
        """Returns the seconds until the next look."""
        stored = {row[0]: row for row in await self._driver.read("schedules.list", {})}
        now, read_at = await self._store.now(), time.monotonic()
        soonest = now + _LONGEST_SLEEP
        for schedule in schedules:
            try:
                soonest = min(soonest, await self._advance(schedule, stored.get(schedule.name), now))
            except Exception as error:  # one schedule's trouble must not hold up the others
                self._complaints.about(f"fire schedule {schedule.name!r}", error)
                soonest = min(soonest, now + self._app.settings.poll_interval)
        return soonest - now - (time.monotonic() - read_at)

    async def _advance(self, schedule: Schedule, stored: Row | None, now: float) -> float:
        """Fire the schedule if it is due. Returns when to look at it again."""
        tick_at = schedule.first_tick_at(now) if stored is None else stored[3]
        due = schedule.due(tick_at, now)
        described = {"name": schedule.name, "cadence": str(schedule.cadence), "timezone": str(schedule.timezone)}
        if stored is None or tuple(stored)[:3] != tuple(described.values()):
            await self._driver.write(
                "schedules.declare", described | {"tick_at": tick_at, "next_run_at": due.timestamp()}
            )
        if due > to_datetime(now):
            return due.timestamp()

        job = await schedule.make_job()
        tick = schedule.cadence.tick_for(due, to_datetime(now)).timestamp()
        following = schedule.due(tick, now).timestamp()
        async with self._driver.transaction() as session:
            params = {"name": schedule.name, "previous": tick_at, "tick_at": tick, "next_run_at": following}
            if not await session.call("schedules.tick", params):
                return min(following, now + 0.05)  # a rival has fired it: read what it recorded
            ids = await inserts.insert(session.call, [job], impatient=True)
            await session.commit()
        self._store.bell.ring(inserts.signal_for([job]))
        self._app.count_enqueued([job], ids)
        return following
