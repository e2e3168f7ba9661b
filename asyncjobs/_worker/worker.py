"""The worker's life, as the app sees it."""

import asyncio
from contextlib import suppress
from typing import Self

from asyncjobs._app import App
from asyncjobs._errors import UsageError
from asyncjobs._run import Workplace
from asyncjobs._store.bell import EVERYTHING
from asyncjobs._store.driver import Trouble
from asyncjobs._store.scope import ambient_run, enclosing
from asyncjobs._tasks import detached, end
from asyncjobs._worker.crew import Crew, Steps
from asyncjobs._worker.loops import backoff, forever
from asyncjobs._worker.options import WorkerOptions
from asyncjobs._worker.runner import handlers_context
from asyncjobs._worker.shutdown import shut_down

# Starting waits this long at most for the first poll: a database that is away must not hold up the host.
_START_PATIENCE = 2.0


class Worker:
    """Runs jobs as tasks on the caller's event loop. It installs no signal handlers."""

    def __init__(self, app: App, options: WorkerOptions, state: object) -> None:
        self._app = app
        self._options = options
        self._state = state
        self._crew: Crew | None = None
        self._task: asyncio.Task[None] | None = None
        self._faked = False
        self._stopping, self._hurry = asyncio.Event(), asyncio.Event()

    @property
    def healthy(self) -> bool:
        """Whether it is running and the database answers it. For a health probe."""
        running = not self._stopping.is_set() and (self._task is None or not self._task.done())
        return running and (self._faked or (self._crew is not None and self._crew.poller.healthy))

    async def __aenter__(self) -> Self:
        if self._task is not None or self._faked:
            raise UsageError("a worker runs once; call jobs.worker() for another")
        if self._app.faked:
            self._faked, self._app.faked_state = True, self._state
            return self
        crew = self._crew = Crew(Workplace(self._app, self._app.store, self._state), self._options)
        started = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._work(crew, started), name="asyncjobs worker", context=handlers_context())
        try:
            await asyncio.wait([started, self._task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await self.stop()
            raise
        if self._task.done():
            self._task.result()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()

    async def run(self) -> None:
        """Work until stopped or cancelled. The first cancellation stops gracefully, and a second hands jobs back."""
        async with self:
            await self._stopping.wait()

    async def stop(self, *, hurry: bool = False) -> None:
        """Start no new job, and wait for the running ones until `shutdown_grace` ends; then hand them back.

        With `hurry`, or if this call is cancelled, they are handed back at once.
        """
        self._stopping.set()
        if hurry:
            self._hurry.set()
        if self._crew is None or self._task is None:
            return
        self._crew.stop_claiming()
        if self._in_own_handler():
            return  # it would be waiting for itself
        cancelled = None
        while not self._task.done():
            try:
                await asyncio.wait([self._task])
            except asyncio.CancelledError as error:
                cancelled = error
                self._hurry.set()
        if cancelled is not None:
            raise cancelled

    async def drain(self) -> None:
        """Return when nothing that this worker could run is due or running."""
        if self._faked:
            return
        if self._crew is None:
            raise UsageError("the worker has not been started: drain it inside `async with jobs.worker() as worker`")
        crew, store = self._crew, self._crew.workplace.store
        if self._in_own_handler() or (store.driver.one_writer and enclosing(store, writing=False)):
            raise UsageError("drain() would wait for the handler or transaction that calls it")
        pauses = backoff(0.1)
        while not self._stopping.is_set():
            if crew.roster.runs:
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.5):
                        await crew.roster.empty.wait()
                await asyncio.sleep(0.002)  # between two batches the roster is empty for a moment
            elif not await self._anything_pending(crew) and not crew.roster.runs:
                return
            else:
                crew.hear(EVERYTHING)
                await asyncio.sleep(next(pauses) / 4)

    async def _anything_pending(self, crew: Crew) -> bool:
        driver = crew.workplace.store.driver
        try:
            await detached(crew.scheduler.fire_due(), "asyncjobs: fire schedules")
            params = {"kinds": list(self._app.handlers()), "queues": self._options.queues}
            return bool((await driver.read("pending", params))[0][0])
        except Exception as error:
            if driver.trouble(error) is Trouble.FAULT:
                raise
            return True

    def _in_own_handler(self) -> bool:
        run = ambient_run.get()
        return run is not None and not run.ended and self._crew is not None and run in self._crew.roster.runs

    async def _work(self, crew: Crew, started: "asyncio.Future[None]") -> None:
        store = crew.workplace.store
        async with store.bell.listening(crew.hear):
            store.cancellers.append(crew.cancel)
            upkeep, intake = self._spawn(crew.upkeep()), self._spawn(crew.intake())
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(crew.ready(), _START_PATIENCE)
                started.set_result(None)
                await self._stopping.wait()
                crew.stop_claiming()
                await shut_down(crew, intake, self._options.shutdown_grace, self._hurry)
            finally:
                store.cancellers.remove(crew.cancel)
                await end(*intake, *upkeep)
                await crew.committer.close()
                crew.janitor.close()

    def _spawn(self, steps: Steps) -> list[asyncio.Task[None]]:
        settings = self._app.settings
        pause = min(max(settings.poll_interval, 0.1), settings.lease / 10, 1)
        return [
            asyncio.create_task(forever(doing, step, pause), name=f"asyncjobs: {doing}")
            for doing, step in steps.items()
        ]
