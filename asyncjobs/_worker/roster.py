"""The runs that a worker holds leases for."""

import asyncio
import time
from collections.abc import Sequence

from asyncjobs._log import log
from asyncjobs._records import State
from asyncjobs._run import Run, Workplace
from asyncjobs._store.driver import Row
from asyncjobs._store.outcome import COMPLETED, HANDED_BACK
from asyncjobs._worker.outcomes import LOST_LEASE

# A handler is stopped when this much of its lease has passed without a renewal.
_SAFE_SHARE = 0.8


class Roster:
    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace
        self._app = workplace.app
        #: Each run, and when it was claimed.
        self.runs: dict[Run, float] = {}
        self.empty = asyncio.Event()
        self.empty.set()

    def safe_until(self, asked_at: float) -> float:
        return asked_at + self._app.settings.lease * _SAFE_SHARE

    def enlist(self, rows: Sequence[Row], token: int, asked_at: float, track: int | None) -> list[Run]:
        handlers, safe_until, workplace = self._app.handlers(), self.safe_until(asked_at), self._workplace
        runs = [Run(row, token, safe_until, workplace) for row in rows]
        for run in runs:
            run.track = track
            if (handler := handlers.get(run.kind)) is not None:  # a reaped job that is being cancelled needs none
                run.handler = handler
        if runs:
            self.runs |= dict.fromkeys(runs, time.monotonic())
            self.empty.clear()
        return runs

    def forget(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self.runs.pop(run, None)
        if not self.runs:
            self.empty.set()

    def discharge(self, committed: Sequence[Run], lost: Sequence[Run]) -> None:
        """Forget the runs, and report how they ended."""
        self.forget([*committed, *lost])
        for run in committed:
            if run.outcome is not COMPLETED:
                _report(run)
        for run in lost:
            if run.in_doubt:
                log.info("%s had already been committed, or has lost its lease", run, extra=run.fields)
            else:
                log.warning("%s has lost its lease: this stale run's changes were rolled back", run, extra=run.fields)
        if (instruments := self._app.telemetry.instruments()) is not None:
            events = {
                "completed": [run for run in committed if run.outcome.state is State.COMPLETED],
                "cancelled": [run for run in committed if run.outcome.state is State.CANCELLED],
                "dead": [run for run in committed if run.outcome.state is State.DEAD],
                "failed": [run for run in committed if run.outcome.failure],
                "interrupted": [run for run in committed if run.outcome is HANDED_BACK and run.begun],
                "lost_lease": [run for run in committed if run.outcome.error == LOST_LEASE]
                + [run for run in lost if not run.in_doubt],
            }
            for event, runs in events.items():
                instruments.count(event, runs)


def _report(run: Run) -> None:
    if run.outcome.state is State.DEAD:
        log.error(
            "%s failed its last attempt, %d, and is dead: %s", run, run.attempt, run.failed_with, extra=run.fields
        )
    elif run.outcome.failure:
        log.warning(
            "%s failed attempt %d, and will be retried: %s", run, run.attempt, run.failed_with, extra=run.fields
        )
    elif run.outcome is HANDED_BACK and run.begun:
        log.warning("%s was interrupted, and has been handed back", run, extra=run.fields)
