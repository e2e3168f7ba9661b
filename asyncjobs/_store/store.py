"""A connected queue."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from asyncjobs._errors import ConfigurationError
from asyncjobs._settings import Settings
from asyncjobs._store import inserts, migrations
from asyncjobs._store.bell import Bell
from asyncjobs._store.borrowed import Borrower
from asyncjobs._store.catalog import Params
from asyncjobs._store.driver import Call, Driver, Init, Purpose, Row, SessionSettings
from asyncjobs._store.inserts import NewJob
from asyncjobs._store.location import BrowserLocation, SqliteLocation, parse_location, require_reachable
from asyncjobs._store.merger import Merger
from asyncjobs._store.scope import Ending, Scope, ambient_scope, enclosing, joined, savepoint
from asyncjobs._store.watcher import Watcher


def driver_for(database: object, settings: Settings, init: Init | None = None) -> Driver:
    """Imports only the driver that is used."""
    if database is None:
        database = os.environ.get("ASYNCJOBS_DATABASE") or None
    if database is None:
        raise ConfigurationError("no database: pass its URL, or set ASYNCJOBS_DATABASE")
    if isinstance(database, str | os.PathLike):
        database = parse_location(database)
    pyodide = sys.platform == "emscripten"
    require_reachable(database, pyodide=pyodide)
    if isinstance(database, BrowserLocation):
        from asyncjobs._store.sqlite.browser.driver import BrowserDriver

        return BrowserDriver(database, settings, init)
    if isinstance(database, SqliteLocation) and pyodide:
        from asyncjobs._store.sqlite.browser.inline import InlineDriver

        return InlineDriver(database.path, database.display, settings, init)
    if isinstance(database, SqliteLocation):
        from asyncjobs._store.sqlite.threaded import ThreadedDriver

        return ThreadedDriver(database.path, database.display, settings, init)
    from asyncjobs._store.postgres.driver import PostgresDriver

    return PostgresDriver(database, settings, init)


class Store:
    """Routes each call to where it belongs: the app's connection, the enclosing transaction, or a commit of its own."""

    def __init__(self, driver: Driver, settings: Settings) -> None:
        self.driver = driver
        self.bell = Bell(driver, settings.notify)
        self.borrower = Borrower(driver)
        self.watcher = Watcher(driver)
        #: For each worker in this process: cancels its handlers of these jobs, and returns which.
        self.cancellers: list[Callable[[set[int]], set[int]]] = []
        self._merger = Merger(driver, self.bell)

    @asynccontextmanager
    async def opened(self, *, migrate: bool) -> AsyncIterator[None]:
        driver = self.driver
        try:
            if not migrate and not driver.exists():
                raise migrations.needed(driver, f"{driver.display} does not exist")
            await driver.open(create=migrate)
            if migrate:
                await migrations.migrate(driver)
            elif await migrations.pending(driver):
                raise migrations.needed(driver, f"the queue in {driver.display} is missing or out of date")
            yield
        finally:
            try:
                await self.watcher.close()
                await self._merger.close()
                await self.bell.close()
            finally:
                await driver.close()

    async def enqueue(self, jobs: Sequence[NewJob], connection: object = None) -> list[int | None]:
        if connection is not None:
            signal = inserts.signal_for(jobs)
            if (scope := enclosing(self, writing=False)) and scope.opened and scope.session.raw is connection:
                scope.root.signals |= signal  # SQLite does not report our own connection's commits
            return await self.borrower.enqueue(connection, jobs, self.bell.with_apps_commit(signal))
        if enclosing(self, writing=True) is not None:
            if not inserts.fit_one_statement(jobs):
                async with self.transaction(None, Purpose.OWN) as nested:
                    nested.root.signals |= inserts.signal_for(jobs)
                    return await inserts.insert_all(nested.session.call, jobs)
            async with joined(self, writing=True) as scope:
                if scope is not None:
                    scope.root.signals |= inserts.signal_for(jobs)
                    return await inserts.insert(scope.session.call, jobs, hold=True)
        return await self._merger.enqueue(jobs)

    async def read(self, name: str, params: Params) -> Sequence[Row]:
        """Inside a transaction it reads there, and so needs no second connection."""
        async with joined(self, writing=False) as scope:
            return await (scope.session.call if scope else self.driver.read)(name, params)

    async def now(self) -> float:
        """The database's clock, in epoch seconds."""
        return float((await self.read("stats.now", {}))[0][0])

    @asynccontextmanager
    async def steering(self, signal: int) -> AsyncIterator[Call]:
        """For changes to jobs that exist. On SQLite they could not be made beside an enclosing transaction."""
        async with joined(self, writing=True) as scope:
            if scope is not None:
                scope.root.signals |= signal
                yield scope.session.call
            else:
                yield self.driver.write
                self.bell.ring(signal)

    @asynccontextmanager
    async def transaction(self, settings: SessionSettings | None, purpose: Purpose) -> AsyncIterator[Scope]:
        """A transaction, or a savepoint inside an enclosing one, that calls in the block join."""
        async with joined(self, writing=False) as parent:
            scope = Scope(self, settings, parent)
            held = False
            try:
                async with self._savepoint(scope, parent) if parent else self._outermost(scope, purpose):
                    entered = ambient_scope.set(scope)
                    try:
                        yield scope
                    finally:
                        ambient_scope.reset(entered)
                        # Let a child task finish its statement, and keep the others out until the ending is known.
                        held = await scope.lock.acquire()
                scope.ending = Ending.COMMITTED
            finally:
                scope.ending = scope.ending or Ending.ROLLED_BACK
                if held:
                    scope.lock.release()

    @asynccontextmanager
    async def _outermost(self, scope: Scope, purpose: Purpose) -> AsyncIterator[None]:
        await scope.open(lambda: self.driver.begin(purpose))
        try:
            if purpose in Purpose.APP | Purpose.BESIDE_JOB:
                await scope.mark()
            yield
            await scope.ready(thorough=True)
            await scope.commit()
            self.bell.ring(scope.signals)
        finally:
            await scope.close()

    @asynccontextmanager
    async def _savepoint(self, scope: Scope, parent: Scope) -> AsyncIterator[None]:
        def spoil() -> None:
            scope.root.broken = True

        await scope.mark()  # before the savepoint, whose rollback would undo the mark
        async with savepoint(scope.session, spoil):
            # It may be for another principal. A rollback puts the parent's settings back, but a release does not.
            blank = dict.fromkeys([*parent.settings, *scope.settings], "") if scope.settings != parent.settings else {}
            if blank:
                await scope.session.configure({**blank, **scope.settings})
            yield
            if blank:
                await scope.session.configure({**blank, **parent.settings})
