"""Recovers jobs that are leased to nobody: those of dead workers, and of claims whose replies were lost."""

import time
from collections.abc import Callable

from asyncjobs._run import Run, Workplace
from asyncjobs._store import transitions
from asyncjobs._store.outcome import CANCELLED, HANDED_BACK, Outcome
from asyncjobs._tasks import Alarm
from asyncjobs._worker import outcomes
from asyncjobs._worker.roster import Roster

_BATCH = 500


class Reaper:
    """It takes only kinds that it has handlers for, since their attempts and hooks are known only to their code."""

    def __init__(self, workplace: Workplace, roster: Roster, submit: Callable[[Run, Outcome], None]) -> None:
        self._app, self._driver = workplace.app, workplace.store.driver
        self._roster = roster
        self._submit = submit
        self._alarm, self._lost_alarm = Alarm(), Alarm()
        self._lapsed_before: float | None = None
        self._lost_tokens: set[int] = set()

    def wake(self, now: float) -> None:
        """Some lease had ended at this time of the database's."""
        self._lapsed_before = now
        self._alarm.ring()

    def lost_reply(self, token: int) -> None:
        self._lost_tokens.add(token)
        self._lost_alarm.ring()

    async def step(self) -> None:
        await self._alarm.wait()
        before, self._lapsed_before = self._lapsed_before, None
        if before is not None:
            await self._driver.let_owners_renew()
            while runs := await self._take(before, set()):
                for run in runs:
                    self._submit(run, outcomes.lease_lost(run) if hasattr(run, "handler") else CANCELLED)

    @property
    def recovering(self) -> bool:
        return bool(self._lost_tokens)

    async def step_lost_claims(self) -> None:
        """Their jobs never started, so they get the attempt back."""
        if not self._lost_tokens:
            await self._lost_alarm.wait()
        if tokens := set(self._lost_tokens):
            while runs := await self._take(0, tokens):
                for run in runs:
                    self._submit(run, HANDED_BACK)
            self._lost_tokens -= tokens

    async def _take(self, before: float, lost_tokens: set[int]) -> list[Run]:
        token, asked_at = transitions.new_token(), time.monotonic()
        rows = await transitions.reap(
            self._driver.write,
            before=before,
            kinds=list(self._app.handlers()),
            token=token,
            lease=self._app.settings.lease,
            limit=_BATCH,
            own_tokens={run.token for run in self._roster.runs},
            lost_tokens=lost_tokens,
        )
        return self._roster.enlist(rows, token, asked_at, None)
