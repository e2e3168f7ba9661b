"""A worker's parts, and who tells whom."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from asyncjobs._records import State
from asyncjobs._run import Interruption, Run, Workplace
from asyncjobs._store import inserts
from asyncjobs._store.bell import EVERYTHING, LANED, PLAIN, STEERED
from asyncjobs._store.outcome import COMPLETED, HANDED_BACK
from asyncjobs._store.transitions import LANED_TRACK, PLAIN_TRACK, SUSPECTS
from asyncjobs._worker.claimer import Claimer
from asyncjobs._worker.committer import Committer
from asyncjobs._worker.janitor import Janitor
from asyncjobs._worker.leases import Leases
from asyncjobs._worker.options import WorkerOptions
from asyncjobs._worker.poller import Poller, Survey
from asyncjobs._worker.reaper import Reaper
from asyncjobs._worker.roster import Roster
from asyncjobs._worker.runner import Runner
from asyncjobs._worker.scheduler import Scheduler

Steps = dict[str, Callable[[], Awaitable[None]]]


class Crew:
    def __init__(self, workplace: Workplace, options: WorkerOptions) -> None:
        self.workplace = workplace
        self.stopping = False
        self.roster = Roster(workplace)
        self.committer = Committer(workplace, self._on_done)
        self.runner = Runner(workplace, self.committer.submit)
        self.leases = Leases(workplace, self.roster, self.runner)
        self.reaper = Reaper(workplace, self.roster, self.committer.submit)
        self.janitor = Janitor(workplace, self.hear)
        self.scheduler = Scheduler(workplace)
        self.poller = Poller(workplace, options.queues, self._on_survey)
        self._suspect_slot = asyncio.Lock()
        self.claimers = [
            Claimer(
                workplace,
                self.roster,
                track,
                slots,
                options.queues,
                start=self._start,
                on_expired=self.janitor.expired.ring,
                on_lost_reply=self.reaper.lost_reply,
                suspect_slot=self._suspect_slot,
            )
            for track, slots in ((PLAIN_TRACK, options.concurrency), (LANED_TRACK, options.lane_concurrency))
        ]
        workplace.on_progress = self.leases.publish
        self.committer.relay = self._relay

    def intake(self) -> Steps:
        """The loops that end as soon as the worker is asked to stop."""
        return {
            "claim jobs": self.claimers[PLAIN_TRACK].step,
            "claim jobs in lanes": self.claimers[LANED_TRACK].step,
            "recover jobs": self.reaper.step,
            "fire schedules": self.scheduler.step,
            "cancel expired jobs": self.janitor.expire,
            "purge history": self.janitor.purge,
            "fold the tallies": self.janitor.fold,
            "measure the backlog": self.janitor.measure,
        }

    def upkeep(self) -> Steps:
        """The loops that running jobs need."""
        return {
            "poll": self.poller.step,
            "commit jobs": self.committer.step,
            "recover a claim": self.reaper.step_lost_claims,
            "renew leases": self.leases.renew,
            "watch leases": self.leases.watch,
        }

    async def ready(self) -> None:
        """Return once it has tried to listen, and to store the schedules."""
        await self.poller.tried.wait()
        await self.scheduler.tried.wait()

    def stop_claiming(self) -> None:
        self.stopping = True
        for claimer in self.claimers:
            claimer.stop()

    def hear(self, signal: int) -> None:
        if signal & PLAIN:
            self.claimers[PLAIN_TRACK].wake()
        if signal & LANED:
            self.claimers[LANED_TRACK].wake()
        if signal & STEERED:
            self.poller.wake()

    def cancel(self, ids: set[int]) -> set[int]:
        """Returns the jobs that are now sure to end as cancelled."""
        runs = [run for run in self.roster.runs if run.id in ids]
        for run in runs:
            self.runner.interrupt(run, Interruption.CANCELLED)
        return {run.id for run in runs if run.interruption is Interruption.CANCELLED and not run.ended}

    def _on_survey(self, survey: Survey) -> None:
        for track in survey.tracks:
            self.claimers[track % SUSPECTS].wake(suspects=track >= SUSPECTS)
        if survey.lapsed:
            self.reaper.wake(survey.now)
        if survey.expired:
            self.janitor.expired.ring()
        if survey.purgeable:
            self.janitor.purgeable.ring()
        if survey.cancelled:
            self.cancel(survey.cancelled)

    def _start(self, runs: Sequence[Run]) -> None:
        if self.stopping:
            for run in runs:
                self.committer.submit(run, HANDED_BACK)
        else:
            self.runner.start(runs)

    def _relay(self, runs: list[Run]) -> Awaitable[set[int]] | None:
        track, *others = {run.track for run in runs}
        if not others and track is not None and track < SUSPECTS and self.claimers[track].can_relay(runs):
            return self.claimers[track].relay(runs)
        return None

    def _on_done(self, committed: Sequence[Run], lost: Sequence[Run]) -> None:
        store = self.workplace.store
        self.roster.discharge(committed, lost)
        self.janitor.tallied.ring()
        store.watcher.ended(run.id for run in committed)
        for track, runs in Counter([run.track for run in (*committed, *lost)]).items():
            if track is None:
                continue
            self.claimers[track % SUSPECTS].free(runs)
            if track % SUSPECTS == LANED_TRACK:
                self.hear(LANED)  # the lane's next job
            if track >= SUSPECTS:
                self._suspect_slot.release()
                self.hear(EVERYTHING)

        # Other workers need telling only of what this one may not get to.
        news = LANED if self.stopping else 0
        for run in [run for run in committed if run.outcome is not COMPLETED or run.follow_ups]:
            if run.follow_ups:
                news |= inserts.signal_for(run.follow_ups)
                self.workplace.app.count_enqueued(run.follow_ups, run.follow_up_ids)
            if run.track is None or run.outcome is HANDED_BACK:
                news |= EVERYTHING
            elif run.outcome.state is State.WAITING:
                news |= PLAIN if run.lane is None else LANED
        self.hear(news)
        store.bell.ring(news)
