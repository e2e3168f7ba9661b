"""Renews leases, publishes progress, and stops handlers whose leases cannot be kept."""

import asyncio
import time
from functools import partial

from asyncjobs._log import log
from asyncjobs._run import Interruption, Run, Workplace
from asyncjobs._store import transitions
from asyncjobs._tasks import Alarm
from asyncjobs._worker.roster import Roster
from asyncjobs._worker.runner import Runner

_PROGRESS_EVERY = 0.25


class Leases:
    def __init__(self, workplace: Workplace, roster: Roster, runner: Runner) -> None:
        self._driver = workplace.store.driver
        self._lease = workplace.app.settings.lease
        self._roster = roster
        self._runner = runner
        self._alarm = Alarm()
        self._next_round = time.monotonic() + self._lease / 3
        self._reported: set[Run] = set()
        self._excused_until = 0.0

    def publish(self, run: Run) -> None:
        self._reported.add(run)
        self._alarm.ring()

    async def renew(self) -> None:
        await self._alarm.wait(self._next_round - time.monotonic())
        asked_at = time.monotonic()
        everyone = asked_at >= self._next_round - 0.002
        reported, self._reported = self._reported, set()
        runs = list(self._roster.runs) if everyone else [run for run in reported if not run.ended]
        complete = not runs or await self._renew(runs, asked_at)
        if everyone:
            self._next_round = asked_at + self._lease / (3 if complete else 12)
        if reported:
            await asyncio.sleep(min(_PROGRESS_EVERY, self._next_round - time.monotonic()))

    async def watch(self) -> None:
        """Apart from `renew`, which may be stuck on a dead connection."""
        tick = min(self._lease / 12, 0.25)
        expected = time.monotonic() + tick
        await asyncio.sleep(tick)
        now = time.monotonic()
        if now - expected > min(self._lease / 3, 1):
            log.warning(
                "the event loop was blocked for %.1f s; while it stalls, no lease (%g s) is renewed",
                now - expected,
                self._lease,
            )
            # The database is not to blame, so ask it before giving up on any job.
            self._excused_until = now + self._lease / 3
            self._next_round = now
            self._alarm.ring()
        if self._driver.one_writer:
            self._name_lock_holders(now)  # nobody can reap while we cannot renew
        elif now > self._excused_until:
            for run in list(self._roster.runs):
                if now > run.safe_until and not run.ended and run.interruption is None:
                    log.warning("the lease of %s cannot be renewed, so it is cancelled", run, extra=run.fields)
                    self._runner.interrupt(run, Interruption.LEASE)

    async def _renew(self, runs: list[Run], asked_at: float) -> bool:
        owned = await transitions.renew(partial(self._driver.vital, writes=True), runs, self._lease)
        complete, safe_until = True, self._roster.safe_until(asked_at)
        for run in runs:
            if (run.id, run.token) not in owned:
                self._runner.interrupt(run, Interruption.LEASE)
                continue
            renewed, cancelling = owned[run.id, run.token]
            if renewed:
                run.safe_until = safe_until
            if cancelling:
                self._runner.interrupt(run, Interruption.CANCELLED)
            complete &= renewed or run.ended
        return complete

    def _name_lock_holders(self, now: float) -> None:
        for run in self._roster.runs:
            if run.scope_since is not None and not run.ended and now - run.scope_since > min(self._lease / 3, 5):
                log.warning(
                    "%s, in handler %s, has held SQLite's write lock for %.1f s; every other write waits for it",
                    run,
                    run.handler.name,
                    now - run.scope_since,
                    extra=run.fields,
                )
                run.scope_since = None
