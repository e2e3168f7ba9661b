"""Commits the outcomes of runs: together where that is safe, and otherwise each alone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from itertools import islice
from typing import Any

from asyncjobs._log import discreet, log
from asyncjobs._records import State
from asyncjobs._run import Interruption, Run, Workplace
from asyncjobs._store import inserts, transitions
from asyncjobs._store.driver import Purpose, Session, Trouble
from asyncjobs._store.outcome import CANCELLED, COMPLETED, HANDED_BACK, Outcome
from asyncjobs._store.scope import Scope
from asyncjobs._store.writes import batched
from asyncjobs._tasks import Alarm, end
from asyncjobs._worker import outcomes
from asyncjobs._worker.loops import Complaints, backoff

_TAKE_TURNS_FOR = 0.5
# A job's own statement could be what cuts the connection or conflicts, so only so many tries are free.
_FREE_TRIES = 8


class Committer:
    """`on_done` gets the runs whose outcomes were committed, and those whose outcomes never will be."""

    def __init__(self, workplace: Workplace, on_done: Callable[[Sequence[Run], Sequence[Run]], None]) -> None:
        self._app, self._store, self._driver = workplace.app, workplace.store, workplace.store.driver
        self._on_done = on_done
        self._ready: list[Run] = []
        self._alarm = Alarm()
        self._aside: set[asyncio.Task[None]] = set()
        self._room_aside = asyncio.Semaphore(max(1, self._driver.size // 2))
        self._take_turns_until = 0.0
        self._complaints = Complaints()
        #: Told of each error that fails a job's commit.
        self.on_error: Callable[[BaseException], None] | None = None
        #: Offers to complete runs as part of the next claim.
        self.relay: Callable[[list[Run]], Awaitable[set[int]] | None] = lambda runs: None

    def submit(self, run: Run, outcome: Outcome) -> None:
        run.ended, run.outcome = True, outcome
        if outcome is not COMPLETED and outcome.state is not State.COMPLETED:  # the first test is the quicker
            run.writes = None
            run.follow_ups = outcomes.death_notice(run, outcome.error) if outcome.state is State.DEAD else None
        if run.scope is not None and run.scope.ending is None:
            self._set_aside(run, self._end_transaction(run, run.scope))
        elif run.writes and (run.handler.options.commit_alone or not all(shares for _, _, _, shares in run.writes)):
            self._set_aside(run, self._commit_alone(run))
        else:
            self._ready.append(run)
            self._alarm.ring()

    async def step(self) -> None:
        """Commit whatever is ready now. What becomes ready meanwhile makes up the next batch."""
        await self._alarm.wait()
        runs, self._ready = self._ready, []
        for group in _groups(runs):
            if _one_statement(group) and group[0].outcome.state is not State.WAITING and (relay := self.relay(group)):
                try:
                    self._settle(group, await relay)
                    continue
                except Exception as error:  # which may be the claim's
                    log.debug("could not complete and claim in one commit: %s", discreet(error))
                    self._note(error, group)
            await self._commit_together(group)

    def give_up_waiting(self) -> None:
        """Hand back the jobs whose commits wait for locks."""
        for task in self._aside:
            task.cancel()

    async def close(self) -> None:
        while self._aside:
            await asyncio.sleep(0)  # one that is cancelled before its first step would leave its transaction open
            await end(*self._aside)

    async def _commit_together(self, runs: list[Run]) -> None:
        """On an error, halve the group until the job at fault is found. Only failing alone counts against it."""
        pauses = backoff(1)
        while True:
            taking_turns = time.monotonic() < self._take_turns_until
            try:
                return self._settle(runs, await self._write_together(runs, taking_turns))
            except Exception as error:
                trouble = self._note(error, runs)
            if trouble is Trouble.UNAVAILABLE:
                await asyncio.sleep(next(pauses))
                continue
            if trouble in (Trouble.LOCKED, Trouble.CONFLICT):
                self._take_turns_until = time.monotonic() + _TAKE_TURNS_FOR
                if not taking_turns:
                    continue
            break
        if len(runs) == 1:
            return self._set_aside(runs[0], self._commit_alone(runs[0]))
        await self._commit_together(runs[: len(runs) // 2])
        return await self._commit_together(runs[len(runs) // 2 :])

    async def _write_together(self, runs: list[Run], take_turns: bool) -> set[int]:
        if _one_statement(runs):
            return await transitions.end(self._driver.write, runs, impatient=True)
        async with self._driver.transaction(Purpose.SHARED, take_turns=take_turns) as session:
            # The fence comes first here, to leave out the statements of stale runs.
            owned = await transitions.end(session.call, runs)
            await self._configure(session, runs)
            await self._write_work(session, [run for run in runs if run.id in owned])
            await session.commit()
            return owned

    async def _commit_alone(self, run: Run) -> None:
        pauses, tries = backoff(0.5), 0
        while True:
            if run.interruption is Interruption.CANCELLED and run.outcome.state is State.COMPLETED:
                return self.submit(run, CANCELLED)
            try:
                async with self._room_aside, self._driver.transaction(Purpose.ALONE) as session:
                    await self._configure(session, [run])
                    if owned := await self._write_fenced(session, run):
                        await session.commit()
                return self._settle([run], owned)
            except Exception as error:
                trouble = self._note(error, [run])
                tries += trouble in (Trouble.CUT, Trouble.CONFLICT)
                if tries > _FREE_TRIES or (trouble is Trouble.FAULT and not await self._clear_the_way(run)):
                    return self._fail(run, error)
            await asyncio.sleep(next(pauses))

    async def _clear_the_way(self, run: Run) -> bool:
        """A job that was copied back from history by hand could never go there again, and would keep its lane."""
        try:
            return bool(await self._driver.write("tidy.old_record", {"id": run.id}))
        except Exception:
            return False

    async def _end_transaction(self, run: Run, scope: Scope) -> None:
        """For a job whose handler opened its transaction."""
        if run.outcome.state is not State.COMPLETED:
            await scope.close(discard=run.abandoned)
            return self.submit(run, run.outcome)
        try:
            try:
                async with scope.lock:
                    session = await scope.ready(thorough=True)
                    await session.prepare()
                    if owned := await self._write_fenced(session, run):
                        await scope.commit()
                        self._store.bell.ring(scope.signals)
            finally:
                await scope.close()
        except Exception as error:
            self._note(error, [run])
            return self._fail(run, error)
        return self._settle([run], owned)

    async def _write_fenced(self, session: Session, run: Run) -> set[int]:
        # The fence comes last here, so that the lease can be renewed while the statements wait for locks.
        await self._write_work(session, [run])
        return await transitions.end(session.call, [run], lease=self._app.settings.lease)

    async def _configure(self, session: Session, runs: Sequence[Run]) -> None:
        if settings := next((run.settings for run in runs if run.writes), None):
            await session.configure(settings)

    async def _write_work(self, session: Session, runs: Sequence[Run]) -> None:
        if writes := [write for run in runs if run.writes for write in run.writes]:
            await session.apply(batched(writes, counted=len(runs) > 1))
        if follow_ups := [job for run in runs if run.follow_ups for job in run.follow_ups]:
            ids = iter(await inserts.insert_all(session.call, follow_ups))
            for run in runs:
                if run.follow_ups:
                    run.follow_up_ids = list(islice(ids, len(run.follow_ups)))

    def _settle(self, runs: Sequence[Run], owned: set[int]) -> None:
        if len(owned) == len(runs):
            return self._on_done(runs, ())
        refused = [run for run in runs if run.id not in owned]
        self._on_done(
            [run for run in runs if run.id in owned], [run for run in refused if run.outcome.state is State.CANCELLED]
        )
        # The fence refuses a run that is stale, or whose job is being cancelled. Only the second can end as cancelled.
        for run in refused:
            if run.outcome.state is not State.CANCELLED:
                self.submit(run, CANCELLED)
        return None

    def _fail(self, run: Run, error: Exception) -> None:
        if run.outcome.state is State.COMPLETED:
            if self.on_error is not None:
                self.on_error(error)
            self.submit(run, outcomes.raised(run, error))
        else:
            log.error("the outcome of %s cannot be recorded: %s", run, discreet(error), extra=run.fields)
            self._on_done((), [run])

    def _note(self, error: Exception, runs: Sequence[Run]) -> Trouble:
        trouble = self._driver.trouble(error)
        if trouble in (Trouble.CUT, Trouble.UNAVAILABLE):
            self._complaints.about("commit jobs", error)
        if trouble is Trouble.CUT:
            for run in runs:
                run.in_doubt = True
        return trouble

    def _set_aside(self, run: Run, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.get_running_loop().create_task(work)
        self._aside.add(task)
        task.add_done_callback(partial(self._back_from_aside, run))

    def _back_from_aside(self, run: Run, task: "asyncio.Task[None]") -> None:
        self._aside.remove(task)
        if task.cancelled():
            run.in_doubt = True  # a cancelled COMMIT usually commits
            self.submit(run, HANDED_BACK if run.outcome.state is State.COMPLETED else run.outcome)


def _one_statement(runs: list[Run]) -> bool:
    """Whether the runs have no work of their own, and all go the same way: to history, or back to wait."""
    if [run for run in runs if run.writes or run.follow_ups]:
        return False
    states = {run.outcome.state for run in runs}
    return len(states) == 1 or State.WAITING not in states


def _groups(runs: list[Run]) -> list[list[Run]]:
    """Runs share a commit only if their session settings are equal, and never with another run of the same job."""
    if len({run.id for run in runs}) == len(runs) and not any(run.settings for run in runs):
        return [runs] if runs else []
    groups: dict[object, list[Run]] = {}
    seen = set()
    for run in runs:
        settings = frozenset(run.settings.items()) if run.settings and run.writes else None
        groups.setdefault(run if run.id in seen else settings, []).append(run)
        seen.add(run.id)
    return list(groups.values())
