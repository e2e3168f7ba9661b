"""Runs handlers, each as a task of its own, and interrupts them."""

import asyncio
import contextvars
import json
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from asyncjobs._context import Context
from asyncjobs._errors import UsageError
from asyncjobs._job import Job
from asyncjobs._log import log
from asyncjobs._payload import decode
from asyncjobs._principal import Principal, ambient_principal, as_of_now
from asyncjobs._run import Death, Interruption, Run, Workplace
from asyncjobs._store.outcome import COMPLETED, Outcome
from asyncjobs._store.scope import ambient_run, ambient_scope
from asyncjobs._telemetry import mark_failed, process_span
from asyncjobs._worker import outcomes

# How long an interrupted handler has to clean up before it is cancelled again.
_PATIENCE = 3.0


def handlers_context() -> contextvars.Context:
    """Handlers see the app's own context variables, but not the transaction or principal that started the worker."""
    context = contextvars.copy_context()
    for variable in (ambient_principal, ambient_scope, ambient_run):
        context.run(variable.set, None)
    return context


class Runner:
    def __init__(self, workplace: Workplace, submit: Callable[[Run, Outcome], None]) -> None:
        self._app = workplace.app
        self._submit = submit
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[Run, asyncio.Task[None]] = {}  # the loop holds tasks only weakly
        #: Told of each exception that a handler raises.
        self.on_error: Callable[[BaseException], None] | None = None

    def start(self, runs: Sequence[Run]) -> None:
        telemetry, create_task, tasks = self._app.telemetry, self._loop.create_task, self._tasks
        observed = telemetry.tracer() is not None or telemetry.instruments() is not None
        execute = self._execute_observed if observed else self._execute
        for run in runs:
            tasks[run] = task = create_task(execute(run))
            if run.ended and task.done():  # under an eager task factory
                del tasks[run]

    def interrupt(self, run: Run, why: Interruption) -> None:
        """Cancel the handler. Whatever it does about that, it can no longer commit."""
        if run.interruption is not None:
            return
        run.interruption = why
        if run.begun and not run.ended:  # a task that is cancelled before its first step would never report
            self._tasks[run].cancel()
            self._loop.call_later(_PATIENCE, self._insist, run)

    def abandon(self, run: Run) -> None:
        """Stop waiting for a handler that ignores cancellation."""
        log.error("%s ignores cancellation, and is left running with nothing to commit to", run, extra=run.fields)
        run.abandoned = True
        self._submit(run, outcomes.interrupted(run))

    def _insist(self, run: Run) -> None:
        if run.ended:
            return
        self._tasks[run].cancel()
        if run.lane is None:
            self.abandon(run)
        else:
            log.warning("%s ignores cancellation, and holds its lane until it stops", run, extra=run.fields)
            self._loop.call_later(10 * _PATIENCE, self._insist, run)

    async def _execute(self, run: Run) -> None:
        ambient_run.set(run)
        run.begun = True
        handler, timer, outcome = run.handler, None, COMPLETED
        try:
            if run.interruption is None:
                if handler.options.timeout is not None:
                    timer = self._loop.call_later(handler.options.timeout, self.interrupt, run, Interruption.TIMEOUT)
                if run.rights is not None:
                    await self._assume_principal(run)
                job = _open_notice(run) if handler.is_hook else decode(handler.job_class, run.payload)
                if self._app.middleware:
                    result = await self._through(0, job, Context(run), run)
                elif handler.wants_context:
                    result = await handler.function(job, Context(run))
                else:
                    result = await handler.function(job)
                if run.spoiled is not None:
                    raise run.spoiled
                if run.unawaited:
                    raise UsageError(f"{handler.name} returned without awaiting a call of ctx.db.execute")
                if result is not None:
                    outcome = outcomes.returned(run, result)
        except BaseException as error:
            if isinstance(error, GeneratorExit) and not self._is_current(run):
                raise  # the task is being destroyed
            run.spoiled = None
            if run.interruption is None:
                outcome = outcomes.raised(run, error)
                if self.on_error is not None:
                    self.on_error(error)
        if timer is not None:
            timer.cancel()
        self._tasks.pop(run, None)
        if not run.ended:
            self._submit(run, outcome if run.interruption is None else outcomes.interrupted(run))

    async def _execute_observed(self, run: Run) -> None:
        tracer, instruments = self._app.telemetry.tracer(), self._app.telemetry.instruments()
        with nullcontext() if tracer is None else process_span(tracer, run, run.id, run.attempt, run.trace):
            started = time.perf_counter()
            await self._execute(run)
            error = (run.outcome.error or "").partition(":")[0] if run.outcome.failure else None
            if error is not None and tracer is not None:
                mark_failed(error)
            if instruments is not None:
                instruments.ran(run, run.waited, time.perf_counter() - started, error)

    async def _assume_principal(self, run: Run) -> None:
        principal = Principal(run.user_id, run.tenant, json.loads(run.rights))
        if self._app.load_rights is not None:
            principal = await as_of_now(principal, self._app.load_rights)
        run.principal, run.settings = principal, self._app.settings_for(principal)
        ambient_principal.set(principal)

    async def _through(self, depth: int, job: Job, ctx: Context[Any], run: Run) -> Any:
        middleware, handler = self._app.middleware, run.handler
        if depth < len(middleware):
            return await middleware[depth](job, ctx, partial(self._through, depth + 1, job, ctx, run))
        return await (handler.function(job, ctx) if handler.wants_context else handler.function(job))

    def _is_current(self, run: Run) -> bool:
        return self._loop.is_running() and asyncio.current_task(self._loop) is self._tasks.get(run)


def _open_notice(run: Run) -> Job:
    notice = json.loads(run.payload)
    run.death = Death(notice["id"], notice["error"])
    return decode(run.handler.job_class, notice["payload"])
