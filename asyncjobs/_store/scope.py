"""An open transaction or savepoint, which calls made inside it find through the context and join."""

import asyncio
import itertools
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, Protocol

from asyncjobs._errors import UsageError
from asyncjobs._store.driver import Session, SessionSettings
from asyncjobs._store.writes import Write


class Ending(Enum):
    COMMITTED = auto()
    ROLLED_BACK = auto()


class Host(Protocol):
    """A running job, whose transaction may open at any time and in any of its tasks."""

    scope: "Scope | None"


_savepoints = itertools.count()

ambient_scope: ContextVar["Scope | None"] = ContextVar("asyncjobs_scope", default=None)
ambient_run: ContextVar[Any] = ContextVar("asyncjobs_run", default=None)


class Scope:
    """Tasks take turns on its connection through `lock`. A savepoint holds its parent's lock for as long as it lasts,
    since its rollback would undo whatever a sibling task wrote meanwhile."""

    session: Session

    def __init__(self, owner: object, settings: SessionSettings | None = None, parent: "Scope | None" = None) -> None:
        self.owner = owner
        self.root: Scope = parent.root if parent else self
        self.outer = ambient_scope.get()
        self.lock = asyncio.Lock()
        self.ending: Ending | None = None
        self.signals = 0  # to ring after the commit
        #: What `ctx.db.add` has buffered inside this savepoint, and so shares its fate.
        self.writes: list[Write] | None = None
        self.broken = False
        self._guests = 0
        self.settings = settings or {}
        self._mark: int | None = None
        self._doubtful = False  # the app has had the raw connection, or a statement has failed
        if parent is not None:
            self.session = parent.session

    @property
    def opened(self) -> bool:
        return hasattr(self, "session")

    async def open(self, begin: Callable[[], Awaitable[Session]]) -> None:
        async with self.lock:
            try:
                self.session = await begin()
                if self.ending is not None:
                    raise UsageError("the job ended while its transaction was being opened")
                if self.settings:
                    await self.session.configure(self.settings)
            except BaseException:
                await self.close()
                raise

    async def mark(self) -> None:
        """Before the app can commit or roll back behind our back: leave a mark that tells the two apart."""
        self.session.exposed = True
        if self.root._mark is None:
            self.root._mark = random.SystemRandom().randrange(1, 2**31)
            await self.session.script("transaction.mark", mark=self.root._mark)

    def raw(self) -> Any:
        """The driver's connection, for the app. Only after `mark`."""
        self.root._doubtful = True
        return self.session.raw

    async def expose(self) -> Any:
        await self.mark()
        return self.raw()

    async def ready(self, *, thorough: bool = False) -> Session:
        """The session, in a transaction that has lost nothing. Call it with the lock held."""
        root, session = self.root, self.session
        if root.ending is not None:
            raise UsageError("the transaction has ended")
        if session.in_transaction and not root.broken and not (thorough and root._mark and root._doubtful):
            return session
        # On PostgreSQL, reading the mark also raises if the transaction is aborted.
        if root.broken or not root._mark or (await session.call("transaction.read_mark", {}))[0][0] != root._mark:
            root.broken = True
            raise UsageError("the transaction was rolled back, so what it wrote is lost and it cannot go on")
        if not session.in_transaction:  # the app has committed
            root._mark = None
            await session.begin()
            if root.settings:
                await session.configure(root.settings)
            await self.expose()
        return session

    @asynccontextmanager
    async def visited(self) -> AsyncIterator[Session]:
        """The session, ready for a call that has joined. Enter it with the lock held."""
        self.root._guests += 1
        try:
            yield await self.ready()
        except BaseException:
            self.root._doubtful = True
            raise
        finally:
            self.root._guests -= 1

    async def commit(self) -> None:
        """Call it with the lock held, and after `ready(thorough=True)`."""
        await self.session.commit()
        self.ending = Ending.COMMITTED

    async def close(self, *, discard: bool = False) -> None:
        self.ending = self.ending or Ending.ROLLED_BACK
        if self.opened:
            # A task that is still using the connection must not go on inside its next user's transaction.
            await self.session.close(discard=discard or self._guests > 0)


def enclosing(owner: object, *, writing: bool, host: Host | None = None) -> Scope | None:
    """The innermost open scope of `owner` that the current task is in."""
    scopes = []
    scope = ambient_scope.get()
    while scope is not None:
        scopes.append(scope)
        scope = scope.outer
    host = host or ambient_run.get()
    if host is not None and host.scope is not None:
        scopes.append(host.scope)
    for scope in scopes:
        if scope.owner is owner:
            if scope.ending is None:
                return scope
            if writing and scope.ending is Ending.ROLLED_BACK:
                raise UsageError("this task was started inside a transaction that has since been rolled back")
    return None


@asynccontextmanager
async def joined(owner: object, *, writing: bool, host: Host | None = None) -> AsyncIterator[Scope | None]:
    """The enclosing scope, with its connection to this task alone. It may end while the task waits for its turn."""
    while (scope := enclosing(owner, writing=writing, host=host)) is not None:
        async with scope.lock:
            if scope.ending is None:
                async with scope.visited():
                    yield scope
                return
    yield None


@asynccontextmanager
async def savepoint(session: Session, on_failure: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
    """Undoes the block if it raises. `on_failure` is called if even that fails."""
    number = next(_savepoints)
    await session.script("transaction.savepoint", number=number)
    try:
        yield
        await session.script("transaction.release_savepoint", number=number)
    except BaseException:
        try:
            await session.script("transaction.rollback_savepoint", number=number)
        except BaseException as error:
            on_failure()
            if not isinstance(error, Exception):
                raise
        raise
