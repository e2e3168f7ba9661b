"""Lends asyncpg connections, and takes them back in a known state whatever happened to them."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import asyncpg

from asyncjobs._errors import DatabaseUnavailable
from asyncjobs._store.catalog import Catalog, Params
from asyncjobs._store.driver import Init, Row
from asyncjobs._store.location import PostgresLocation
from asyncjobs._store.postgres.session import AsyncpgSession
from asyncjobs._tasks import detached, end

_CONNECT_TIMEOUT = 10.0
_CLEANUP_TIMEOUT = 1.0
_KEEP_FOR = 5.0
_CUSTOM_VARIABLE = re.compile(r"\w+(?:\.\w+)+")


class Pool:
    """The app's asyncpg pool, or one of our own."""

    def __init__(self, catalog: Catalog, display: str) -> None:
        self.catalog = catalog
        self.pool: Any = None
        self.lent: set[PooledSession] = set()
        self.reset: str | None = None  # the app's pool resets its connections as the app wishes
        self.display = display
        self._opened: WeakSet[Any] | None = None
        # A trip through asyncpg's pool costs as much as a small statement, so busy connections stay at hand.
        self._at_hand: list[Any] = []
        self._waiting = 0
        self._sweeper: asyncio.Task[None] | None = None

    async def open(self, location: PostgresLocation, size: int, init: Init | None, cache: int) -> None:
        opened = self._opened = WeakSet()
        self.reset = self.catalog.script("connection.reset")

        async def set_up(connection: Any) -> None:
            opened.add(connection)
            if init is not None:
                queries: list[asyncpg.connection.LoggedQuery] = []
                with connection.query_logger(lambda query: queries.append(query)):
                    await init(connection)
                await asyncio.sleep(0)  # asyncpg calls its loggers on the loop's next turn
                names = _CUSTOM_VARIABLE.findall(" ".join(f"{each.query} {each.args}" for each in queries))
                session = AsyncpgSession(self.catalog, connection)
                restore = (await session.call("connection.restore", {"names": names}))[0][0]
                self.reset = self.catalog.script("connection.reset") + restore

        async def leave_as_it_is(connection: Any) -> None:
            """asyncpg's own reset costs a round trip. Only connections that the app has had need one."""

        self.pool = await asyncpg.create_pool(
            location.dsn,
            min_size=0,
            max_size=size,
            init=set_up,
            reset=leave_as_it_is,
            statement_cache_size=cache,
            timeout=_CONNECT_TIMEOUT,
        )

    async def acquire(self) -> "PooledSession":
        while self._at_hand:
            raw = self._at_hand.pop()
            with suppress(asyncpg.InterfaceError):  # the pool has taken a closed connection back
                if not raw.is_closed():
                    return PooledSession(self, raw)
                raw.terminate()
        self._waiting += 1
        try:
            raw = await self.pool.acquire()
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise DatabaseUnavailable(
                f"cannot connect to {self.display}: {str(error) or type(error).__name__}"
            ) from error
        finally:
            self._waiting -= 1
        return PooledSession(self, raw)

    def keep(self, raw: Any) -> bool:
        """Keep a clean connection at hand, unless the pool is the app's or someone is waiting for it."""
        if self._opened is None or self._waiting or self.pool.is_closing():
            return False
        self._at_hand.append(raw)
        if self._sweeper is None:
            self._sweeper = detached(self._sweep(), "asyncjobs pool")
        return True

    async def release(self, raw: Any) -> None:
        with suppress(Exception):  # asyncpg drops a connection that it cannot reset
            await self.pool.release(raw, timeout=_CLEANUP_TIMEOUT)

    async def _sweep(self) -> None:
        """Give them back now and then, so that the pool can close those that stay idle."""
        try:
            await asyncio.sleep(_KEEP_FOR)
        finally:
            self._sweeper = None
        await self._release_all()

    async def _release_all(self) -> None:
        kept, self._at_hand = self._at_hand, []
        await asyncio.gather(*map(self.release, kept))

    def sever(self) -> None:
        """End the connections of a link that has gone silent; nothing else wakes the calls that wait on them."""
        for session in list(self.lent):
            session.terminate()
        for connection in list(self._opened or ()):
            connection.terminate()

    async def close(self) -> None:
        if self._opened is not None and self.pool is not None:
            with suppress(Exception):
                async with asyncio.timeout(_CLEANUP_TIMEOUT):
                    # Closing terminates the connections if it is cut short.
                    await asyncio.gather(self.pool.close(), self._release_all())
            if self._sweeper is not None:
                await end(self._sweeper)
                self._sweeper = None


class PooledSession(AsyncpgSession):
    def __init__(self, pool: Pool, raw: Any) -> None:
        super().__init__(pool.catalog, raw)
        self.clean = False  # known to be outside a transaction, with nothing under way
        self.on_close: Callable[[], object] | None = None
        self._pool = pool
        self._transaction: Any = None
        self._read_only = False
        pool.lent.add(self)

    async def call(self, name: str, params: Params) -> Sequence[Row]:
        try:
            return await super().call(name, params)
        except asyncpg.ReadOnlySQLTransactionError as error:
            self._read_only = True  # after a failover, only a new connection finds the new primary
            raise DatabaseUnavailable(f"{self._pool.display} is read-only: {error}") from error

    async def begin_nestable(self, isolation: str | None) -> None:
        """Begin through asyncpg, so that the app's own `connection.transaction()` is a savepoint, not a commit."""
        self._transaction = self.raw.transaction(isolation=isolation)
        await self._transaction.start()

    async def commit(self) -> None:
        transaction, self._transaction = self._transaction, None
        await (transaction.commit() if transaction else super().commit())
        self.clean = True

    def terminate(self) -> None:
        with suppress(asyncpg.InterfaceError):  # the pool has already taken a closed connection back
            self.raw.terminate()

    async def close(self, *, discard: bool = False) -> None:
        if self not in self._pool.lent:
            return
        self._pool.lent.remove(self)
        discard |= self._read_only
        try:
            if not discard and (self.exposed or not self.clean):
                discard = True
                with suppress(Exception):
                    await self._tidy()
                    discard = False
        finally:
            if self.on_close is not None:
                self.on_close()
            if discard:
                self.terminate()
            # Releasing also cuts off a raw connection that the app has held on to.
            if discard or self.exposed or not self._pool.keep(self.raw):
                await self._pool.release(self.raw)

    async def _tidy(self) -> None:
        async with asyncio.timeout(_CLEANUP_TIMEOUT):
            if not self.clean:
                # Unconditionally: a cancelled BEGIN may still have taken effect.
                await (self._transaction.rollback() if self._transaction else self.script("transaction.rollback"))
            if self.exposed and self._pool.reset:
                await self.run_script(self._pool.reset)
