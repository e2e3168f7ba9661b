"""Asks the database what needs doing: at each poll interval, and when someone steers the queue."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import NamedTuple

from asyncjobs._log import log, printable
from asyncjobs._run import Workplace
from asyncjobs._store.transitions import LANED_TRACK
from asyncjobs._tasks import Alarm

_SHORTEST_GAP = 0.02


class Survey(NamedTuple):
    now: float
    #: The tracks that hold jobs which this worker can run, due or not.
    tracks: set[int]
    lapsed: bool
    expired: bool
    purgeable: bool
    cancelled: set[int]


class Poller:
    def __init__(self, workplace: Workplace, queues: list[str] | None, act: Callable[[Survey], None]) -> None:
        self._app, self._driver = workplace.app, workplace.store.driver
        self._queues = queues
        self._act = act
        self._alarm = Alarm()
        self._reported: set[str] = set()
        self._asked_at: float | None = None
        self._answered = False
        self.tried = asyncio.Event()

    @property
    def healthy(self) -> bool:
        """The last poll was answered, and the one under way is not overdue."""
        overdue = self._asked_at is not None and time.monotonic() - self._asked_at > self._app.settings.lease
        return self._answered and not overdue

    def wake(self) -> None:
        self._alarm.ring()

    async def step(self) -> None:
        self._asked_at = time.monotonic()
        try:
            self._act(await self._survey())
            self._answered = True
        except Exception:
            self._answered = False
            raise
        finally:
            self._asked_at = None
            self.tried.set()
        interval = self._app.settings.poll_interval
        await asyncio.sleep(min(interval, _SHORTEST_GAP))
        if interval > _SHORTEST_GAP:
            await self._alarm.wait(interval - _SHORTEST_GAP)

    async def _survey(self) -> Survey:
        handlers = self._app.handlers()
        params = {"kinds": list(handlers), "retention": self._app.settings.retention}
        rows = await self._driver.vital("survey", params, writes=False)
        now, streams, hinted, lapsed, expired, purgeable, cancelled = rows[0]
        tracks = {LANED_TRACK} if hinted else set()
        for track, queue, kind in json.loads(streams):
            if self._queues is not None and queue not in self._queues:
                continue
            if kind in handlers:
                tracks.add(track)
            elif kind not in self._reported:
                self._reported.add(kind)
                log.warning(
                    "this worker has no handler for jobs of kind %s, and leaves them for one that has",
                    printable(kind),
                    extra={"kind": kind, "queue": queue},
                )
        return Survey(now, tracks, bool(lapsed), bool(expired), bool(purgeable), set(json.loads(cancelled)))
