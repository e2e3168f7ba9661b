"""Fills the free slots of one track, plain or laned."""

import asyncio
import time
from collections.abc import Callable, Sequence

from asyncjobs._run import Run, Workplace
from asyncjobs._store import transitions
from asyncjobs._store.bell import LANED
from asyncjobs._store.driver import Trouble
from asyncjobs._store.transitions import LANED_TRACK, SUSPECTS, Claim, Position
from asyncjobs._tasks import Alarm
from asyncjobs._worker.roster import Roster

_SMALL_BATCH, _LARGE_BATCH = 100, 1000

# Deep in a backlog, claims resume after the last job instead of stepping over the dead index entries before it. They
# still start from the front now and then, for jobs that have come back or were committed late.
_DEEP = 1000
_RESTART_EVERY = 0.1
_RESTART_SHARE = 0.05


class Claimer:
    def __init__(
        self,
        workplace: Workplace,
        roster: Roster,
        track: int,
        slots: int,
        queues: list[str] | None,
        *,
        start: Callable[[Sequence[Run]], None],
        on_expired: Callable[[], None],
        on_lost_reply: Callable[[int], None],
        suspect_slot: asyncio.Lock,
    ) -> None:
        self._app, self._store = workplace.app, workplace.store
        self._roster = roster
        self._track = track
        self._free = slots
        # With many slots, one third is claimed while another runs and the last commits. Small batches would cost more
        # than that overlap gains, and SQLite has none to gain.
        self._largest = _LARGE_BATCH if self._store.driver.one_writer else max(-(-slots // 3), _SMALL_BATCH)
        self._queues = queues
        self._start, self._on_expired, self._on_lost_reply = start, on_expired, on_lost_reply
        self._suspect_slot = suspect_slot
        self._alarm = Alarm()
        self._timer: asyncio.TimerHandle | None = None
        self._hopeful = True  # there may be something to claim
        self._suspects = False
        self._streak = 0  # jobs claimed since the backlog was last empty
        self._position: Position | None = None
        self._restart_at = 0.0
        self._stopped = False
        #: Set while no claim is under way.
        self.resting = asyncio.Event()
        self.resting.set()

    def wake(self, *, suspects: bool = False) -> None:
        self._hopeful = True
        self._suspects |= suspects
        self._alarm.ring()

    def free(self, slots: int) -> None:
        self._free += slots
        self._alarm.ring()

    def stop(self) -> None:
        self._stopped = True
        if self._timer is not None:
            self._timer.cancel()

    async def step(self) -> None:
        if (
            self._stopped
            or not self.resting.is_set()
            or self._free <= 0
            or not (self._hopeful or self._suspect_may_run())
        ):
            await self._alarm.wait()
            return
        try:
            await (self._claim_suspect() if self._suspect_may_run() else self._claim_batch(()))
        except Exception as error:
            if self._store.driver.trouble(error) is not Trouble.CONFLICT:  # it lost a race for a lane
                raise

    def can_relay(self, runs: Sequence[Run]) -> bool:
        """Whether these runs' slots would be filled again at once, by a batch too small for a commit of its own."""
        if self._stopped or self._suspects or self._free < 0 or not self.resting.is_set():
            return False
        return len(runs) <= _SMALL_BATCH and (self._hopeful or self._track == LANED_TRACK)  # a lane often goes on

    async def relay(self, runs: Sequence[Run]) -> set[int]:
        """Complete the runs and claim their successors in one commit. Returns what `transitions.end` would."""
        claim = await self._claim_batch(runs)
        return claim.ended

    def _suspect_may_run(self) -> bool:
        return self._suspects and not self._suspect_slot.locked()

    async def _claim_suspect(self) -> None:
        await self._suspect_slot.acquire()  # released when the run is discharged
        claim = None
        try:
            claim = await self._claim(self._track + SUSPECTS, 1, None, ())
        finally:
            if claim is None or not claim.rows:
                self._suspect_slot.release()
        self._suspects = bool(claim.rows) or claim.again_in == 0

    async def _claim_batch(self, ending: Sequence[Run]) -> Claim:
        started = time.monotonic()
        after = self._position if self._streak >= _DEEP and started < self._restart_at else None
        limit = min(self._free + len(ending), self._largest)
        self._hopeful = False
        try:
            claim = await self._claim(self._track, limit, after, ending)
        except BaseException:
            self._hopeful = True
            raise
        if len(claim.rows) == limit:
            self._hopeful, self._position = True, claim.position
            self._streak += limit
            if after is None:
                now = time.monotonic()
                self._restart_at = now + max(_RESTART_EVERY, min((now - started) / _RESTART_SHARE, 1))
        elif after is not None or claim.again_in == 0:
            self._hopeful, self._position = True, None
        else:
            self._streak = 0
            if self._timer is not None:
                self._timer.cancel()
            if claim.again_in is not None and not self._stopped:
                self._timer = asyncio.get_running_loop().call_later(claim.again_in, self.wake)
        return claim

    async def _claim(self, track: int, limit: int, after: Position | None, ending: Sequence[Run]) -> Claim:
        token, asked_at, driver = transitions.new_token(), time.monotonic(), self._store.driver
        self.resting.clear()
        try:
            claim = await transitions.claim(
                driver.write,
                track=track,
                limit=limit,
                kinds=list(self._app.handlers()),
                queues=self._queues,
                token=token,
                lease=self._app.settings.lease,
                after=after,
                ending=ending,
            )
        except BaseException as error:
            if driver.trouble(error) is Trouble.CUT or isinstance(error, asyncio.CancelledError):
                self._on_lost_reply(token)
            raise
        finally:
            self.resting.set()
            self._alarm.ring()
        if claim.rows:
            self._free -= len(claim.rows)
            self._start(self._roster.enlist(claim.rows, token, asked_at, track))
        if claim.spare:
            self._store.bell.ring(LANED)
        if claim.expired:
            self._on_expired()
        return claim
