"""Enqueues on a connection that the app passes in."""

import sys
from collections.abc import Sequence
from weakref import WeakSet

from asyncjobs._errors import ConfigurationError
from asyncjobs._store import inserts
from asyncjobs._store.driver import Driver, Session
from asyncjobs._store.inserts import NewJob
from asyncjobs._store.scope import savepoint


class Borrower:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._known: WeakSet[object] = WeakSet()

    async def session(self, connection: object, name: str = "connection=") -> Session:
        """A session on a driver's own connection, once it is known to lead to the queue's database."""
        session = self._driver.borrow(connection)
        if session is None:
            given = f"{type(connection).__module__}.{type(connection).__qualname__}"
            drivers = "aiosqlite" if self._driver.one_writer else "asyncpg or psycopg"
            raise ConfigurationError(
                f"{name} must be an async connection to the queue's database, {self._driver.display}: one of"
                f" {drivers}, or a SQLAlchemy AsyncSession or AsyncConnection on that. Got {given}"
            )
        # A pool hands out a new proxy each time; what has been checked is the connection behind it.
        real = getattr(connection, "_con", None) or connection
        if real not in self._known:
            if await self._driver.identify(session) != self._driver.identity:
                raise ConfigurationError(f"{name} leads to another database than the queue's, {self._driver.display}")
            self._known.add(real)
        return session

    async def _reach(self, given: object) -> Session:
        if "sqlalchemy.ext.asyncio" in sys.modules:  # or else `given` cannot be SQLAlchemy's
            from asyncjobs._store import orm

            if (connection := await orm.connection_of(given)) is not None:
                session = await self.session(await orm.driver_connection(connection))
                await orm.join(connection, session)
                return session
        return await self.session(given)

    async def enqueue(self, connection: object, jobs: Sequence[NewJob], signal: str | None) -> list[int | None]:
        session = await self._reach(connection)
        await session.join()
        if session.in_transaction:
            if inserts.fit_one_statement(jobs):
                return await inserts.insert(session.call, jobs, hold=True, signal=signal)
            async with savepoint(session):
                return await inserts.insert_all(session.call, jobs, signal=signal)
        try:
            await session.begin()
            ids = await inserts.insert_all(session.call, jobs, signal=signal)
            await session.commit()
            return ids
        except BaseException:
            await session.roll_back()
            raise
