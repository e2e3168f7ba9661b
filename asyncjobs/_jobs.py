"""The app's queue."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, Unpack
from weakref import WeakSet

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from asyncjobs._api.overview import Overview
from asyncjobs._api.reading import Reading
from asyncjobs._api.scheduling import Scheduling
from asyncjobs._api.steering import Steering
from asyncjobs._app import App
from asyncjobs._durations import Duration
from asyncjobs._errors import ConfigurationError, UsageError
from asyncjobs._handlers import Function, Handlers, accepts, require_async
from asyncjobs._principal import LoadRights, SettingsFor
from asyncjobs._settings import SettingKeywords, Settings
from asyncjobs._store import migrations
from asyncjobs._store.driver import Init
from asyncjobs._store.store import Store, driver_for
from asyncjobs._telemetry import Telemetry
from asyncjobs._worker.options import WorkerOptions
from asyncjobs._worker.worker import Worker

if TYPE_CHECKING:
    import asyncpg


class Jobs(Handlers, Scheduling, Reading, Steering, Overview):
    """An app's job types, schedules and connection. Making one does no I/O.

    Settings come from keywords, or else from ASYNCJOBS_* variables.
    """

    def __init__(
        self,
        *,
        load_rights: LoadRights | None = None,
        session_settings: SettingsFor | None = None,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> None:
        super().__init__()
        if load_rights is not None and not callable(load_rights):
            raise ConfigurationError("load_rights must be an async function of a principal")
        if session_settings is not None and (
            not callable(session_settings) or inspect.iscoroutinefunction(session_settings)
        ):
            raise ConfigurationError("session_settings must be a plain function of a principal")
        telemetry = Telemetry(tracer_provider, meter_provider)
        self._app = App(Settings.load(settings), telemetry, self._by_kind, load_rights, session_settings)
        self._workers: WeakSet[Worker] = WeakSet()
        self._connecting = False

    @property
    def settings(self) -> Settings:
        return self._app.settings

    def middleware(self, function: Function) -> Function:
        """Wrap every run in `async def function(job, ctx, call_next)`. The first one registered is the outermost."""
        name = require_async(function, "middleware")
        if not accepts(function, None, None, None):
            raise ConfigurationError(f"middleware {name} must take (job, ctx, call_next)")
        self._app.middleware.append(function)
        return function

    @asynccontextmanager
    async def connect(
        self,
        database: "str | os.PathLike[str] | asyncpg.Pool[Any] | None" = None,
        *,
        migrate: bool = True,
        init: Init | None = None,
    ) -> AsyncIterator[Self]:
        """Connect to a URL, the app's asyncpg pool, or else ASYNCJOBS_DATABASE, and apply pending migrations.

        With `migrate=False` it only checks them. `await init(connection)` runs on each connection that it opens.
        """
        app = self._app
        if app.faked:
            yield self
            return
        if self._connecting:
            raise UsageError("already connected: a Jobs has one connection at a time")
        store = Store(driver_for(database, app.settings, init), app.settings)
        self._connecting = True
        try:
            async with store.opened(migrate=migrate):
                app.connected = store
                try:
                    yield self
                finally:
                    await asyncio.gather(*(worker.stop(hurry=True) for worker in list(self._workers)))
        finally:
            app.connected, self._connecting = None, False

    def worker(
        self,
        concurrency: int = 100,
        lane_concurrency: int = 100,
        queues: Iterable[str] | None = None,
        shutdown_grace: Duration | None = None,
        *,
        state: object = None,
    ) -> Worker:
        """A worker for the caller's event loop: enter it with `async with`, or await its `run()`."""
        worker = Worker(self._app, WorkerOptions.check(concurrency, lane_concurrency, queues, shutdown_grace), state)
        self._workers.add(worker)
        return worker

    async def migration_sql(self, database: str | os.PathLike[str] | None = None) -> str:
        """The statements that `connect` would run to migrate this database, without running them."""
        return await migrations.pending_sql(driver_for(database, self._app.settings))

    async def uninstall(self) -> None:
        """Drop this queue's tables, with every job in them. For throwaway queues under a `schema` of their own."""
        await migrations.uninstall(self._app.store.driver)
