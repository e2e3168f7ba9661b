"""Runs jobs one at a time with the worker's own parts, for the test kit."""

import asyncio
import time

from asyncjobs._errors import UsageError
from asyncjobs._run import Interruption, Run, Workplace
from asyncjobs._store import transitions
from asyncjobs._tasks import end
from asyncjobs._verdicts import CancelJob, Retry, Snooze
from asyncjobs._worker.committer import Committer
from asyncjobs._worker.janitor import Janitor
from asyncjobs._worker.loops import forever
from asyncjobs._worker.roster import Roster
from asyncjobs._worker.runner import Runner


class Stepper:
    def __init__(self, workplace: Workplace) -> None:
        self._app, self._store, self._driver = workplace.app, workplace.store, workplace.store.driver
        self._roster = Roster(workplace)
        self._committer = Committer(workplace, self._roster.discharge)
        self._runner = Runner(workplace, self._committer.submit)
        self._janitor = Janitor(workplace, lambda signal: None)
        self._runner.on_error = self._committer.on_error = self._keep
        self._error: BaseException | None = None

    async def work(self, max_jobs: int) -> int:
        committing = asyncio.create_task(forever("commit jobs", self._committer.step, 0.1))
        try:
            for runs in range(max_jobs + 1):
                track = await self._next_track()
                if track is None:
                    return runs
                if runs < max_jobs:
                    await self._run_one(track)
            raise UsageError(f"jobs are still waiting after max_jobs={max_jobs} runs; do they enqueue each other?")
        finally:
            for run in list(self._roster.runs):
                self._runner.interrupt(run, Interruption.STOPPING)
            await end(committing)
            await self._committer.close()

    async def _next_track(self) -> int | None:
        """The track of the job that should run next, after moving time on for it if need be."""
        while True:
            await self._janitor.cancel_expired()
            await self._claim(track=transitions.LANED_TRACK, limit=0)  # gives lanes their turns
            if rows := await self._driver.read("stepping.next", {}):
                kind, laned = rows[0]
                if kind not in self._app.handlers():
                    raise UsageError(f"a job of kind {kind} is waiting, but it has no handler")
                return int(laned)
            if not await self._driver.write("stepping.hasten", {}):
                return None

    async def _run_one(self, track: int) -> None:
        runs = await self._claim(track, limit=1)
        self._runner.start(runs)
        await self._roster.empty.wait()
        for run in runs:
            self._store.watcher.ended({run.id})
            if run.interruption is Interruption.TIMEOUT:
                raise TimeoutError(run.outcome.error)
        if self._error is not None:
            raise self._error

    async def _claim(self, track: int, limit: int) -> list[Run]:
        token, kinds, lease = transitions.new_token(), list(self._app.handlers()), self._app.settings.lease
        claim = await transitions.claim(
            self._driver.write, track=track, limit=limit, kinds=kinds, queues=None, token=token, lease=lease
        )
        return self._roster.enlist(claim.rows, token, time.monotonic(), track)

    def _keep(self, error: BaseException) -> None:
        if not isinstance(error, CancelJob | Snooze | Retry):
            self._error = error
