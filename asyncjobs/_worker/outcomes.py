"""Decides what becomes of a job: the retry policy, written once for every way in which a run can end."""

import json
import random

from asyncjobs._errors import PayloadError
from asyncjobs._log import discreet, frames, full_traceback, log, message_of, summary
from asyncjobs._payload import encode_result
from asyncjobs._records import State
from asyncjobs._run import Interruption, Run
from asyncjobs._settings import Settings
from asyncjobs._store.inserts import NewJob
from asyncjobs._store.outcome import CANCELLED, HANDED_BACK, Outcome
from asyncjobs._verdicts import CancelJob, Retry, Snooze

LOST_LEASE = "LeaseLost: the lease ended while the job ran; its worker died, froze or could not reach the database"


def retry_delay(attempts: int, settings: Settings) -> float:
    delay = min(settings.base_retry_delay * 2.0 ** min(attempts - 1, 100), settings.max_retry_delay)
    return delay * (1 + random.random() / 10)


def returned(run: Run, result: object) -> Outcome:
    try:
        return Outcome(State.COMPLETED, result=encode_result(result))
    except PayloadError as error:
        log.warning("%s completed. %s", run, discreet(error), extra=run.fields)
        return Outcome(State.COMPLETED, error=message_of(error))


def raised(run: Run, error: BaseException) -> Outcome:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:  # from a handler's TaskGroup
        error = error.exceptions[0]
    if isinstance(error, CancelJob):
        return Outcome(State.CANCELLED, message_of(error) or "cancelled by its handler")
    if isinstance(error, Snooze):
        return Outcome(State.WAITING, delay=error.delay, refund=True, hold=run.handler.options.hold_lane, suspect=False)
    delay = error.delay if isinstance(error, Retry) else None
    return _failed(run, summary(error), f"{discreet(error)}\n{frames(error)}", full_traceback(error), delay)


def interrupted(run: Run) -> Outcome:
    if run.interruption is Interruption.TIMEOUT:
        error = f"TimeoutError: the handler was cancelled at its timeout of {run.handler.options.timeout:g} s"
        return _failed(run, error, error)
    return CANCELLED if run.interruption is Interruption.CANCELLED else HANDED_BACK


def lease_lost(run: Run) -> Outcome:
    outcome = _failed(run, LOST_LEASE, LOST_LEASE)
    # It keeps its place. One loss proves nothing, but after a second, or with one attempt left, it runs apart from
    # other such jobs: then the one that kills its worker takes no other with it.
    return outcome._replace(delay=None, hold=False, suspect=run.attempt >= min(2, _max_attempts(run) - 1))


def death_notice(run: Run, error: str | None) -> list[NewJob] | None:
    """The job that runs the `on_dead` hook."""
    hook = run.handler.on_dead
    if hook is None:
        return None
    payload = json.dumps({"id": run.id, "error": error, "payload": run.payload})
    whom = {"user_id": run.user_id, "tenant": run.tenant, "rights": run.rights}
    return [NewJob(payload, hook.options.kind, run.queue, trace=run.trace, **whom)]


def _failed(run: Run, error: str, logged: str, traceback: str | None = None, delay: float | None = None) -> Outcome:
    failure = json.dumps([run.attempt, error, traceback])
    run.failed_with = logged
    if run.attempt >= _max_attempts(run):
        return Outcome(State.DEAD, error, failure)
    if delay is None:
        delay = retry_delay(run.attempt, run.workplace.app.settings)
    return Outcome(State.WAITING, error, failure, delay=delay, hold=run.handler.options.hold_lane, suspect=False)


def _max_attempts(run: Run) -> int:
    return run.handler.options.max_attempts or run.workplace.app.settings.max_attempts
