"""The stopping contract."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from asyncjobs._log import log
from asyncjobs._run import Interruption
from asyncjobs._tasks import end
from asyncjobs._worker.crew import Crew

_REPORT_EVERY = 10.0
_NAMED = 20
# Past the grace period, the limits for a claim under way, for handlers to clean up, and for the hand-back.
_LAST_CLAIM, _CLEAN_UP, _HAND_BACK = 0.25, 1.0, 1.5


async def shut_down(
    crew: Crew, intake: Sequence[asyncio.Task[None]], grace: float | None, hurry: asyncio.Event
) -> None:
    deadline = time.monotonic() + (float("inf") if grace is None else grace)
    await _within(_LAST_CLAIM, _claims_ended(crew))
    await end(*intake)
    await _let_jobs_finish(crew, deadline, hurry)

    for run in list(crew.roster.runs):
        crew.runner.interrupt(run, Interruption.STOPPING)
    await _within(_CLEAN_UP, _handlers_ended(crew))
    for run in list(crew.roster.runs):
        if run.ended:
            continue
        if run.lane is None:
            crew.runner.abandon(run)
        else:
            # Handing it back would start the lane again beside it.
            log.error("%s ignores cancellation, and keeps its lane until its lease ends", run, extra=run.fields)
            run.ended = True
            crew.roster.forget([run])
            if run.scope is not None:
                await run.scope.close(discard=True)

    await _within(_HAND_BACK, _handed_back(crew))
    if crew.roster.runs:
        log.error("%d jobs could not be handed back; they return when their leases end", len(crew.roster.runs))


async def _let_jobs_finish(crew: Crew, deadline: float, hurry: asyncio.Event) -> None:
    roster = crew.roster
    waits = [asyncio.ensure_future(event.wait()) for event in (roster.empty, hurry)]
    next_report = time.monotonic() + _REPORT_EVERY
    try:
        while roster.runs and not hurry.is_set() and (now := time.monotonic()) < deadline:
            if now >= next_report:
                next_report += _REPORT_EVERY
                ages = [f"{run} for {now - since:.0f} s" for run, since in list(roster.runs.items())[:_NAMED]]
                log.warning("stopping, and waiting for %d jobs: %s", len(roster.runs), ", ".join(ages))
            # With the database away, outcomes may never be committed. Once their leases are over, nothing is gained.
            if not crew.poller.healthy and all(run.ended and now > run.safe_until for run in roster.runs):
                return
            timeout = min(deadline, next_report, now + 0.5) - now
            await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await end(*waits)


async def _claims_ended(crew: Crew) -> None:
    for claimer in crew.claimers:
        await claimer.resting.wait()


async def _handlers_ended(crew: Crew) -> None:
    while not all(run.ended for run in crew.roster.runs):
        await asyncio.sleep(0.005)


async def _handed_back(crew: Crew) -> None:
    while crew.reaper.recovering:
        await asyncio.sleep(0.005)
    while crew.roster.runs:
        await _within(_HAND_BACK / 4, crew.roster.empty.wait())
        crew.committer.give_up_waiting()


async def _within(seconds: float, work: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await work
