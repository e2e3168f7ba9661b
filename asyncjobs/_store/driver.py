"""What the store asks of a database driver."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from enum import Enum, Flag, auto
from typing import Any, Protocol

from asyncjobs._store.catalog import Catalog, Params
from asyncjobs._store.writes import Batch

Init = Callable[[Any], Awaitable[object]]
Step = Callable[[], Awaitable[None]]
SessionSettings = Mapping[str, str]


class Row(Protocol):
    """A result row: index it by column name or by position."""

    def __getitem__(self, key: str | int, /) -> Any: ...
    def __iter__(self) -> Any: ...
    def __len__(self) -> int: ...
    def keys(self) -> Any: ...


Call = Callable[[str, Params], Awaitable[Sequence[Row]]]


class Purpose(Flag):
    """Whose transaction it is, which decides how long it may wait and be waited for."""

    OWN = auto()  # the library's statements alone
    SHARED = auto()  # the commit of several jobs
    ALONE = auto()  # the commit of one job
    APP = auto()  # jobs.transaction()
    JOB = auto()  # ctx.db.begin()
    BESIDE_JOB = auto()  # jobs.transaction() in a handler
    IN_HANDLER = JOB | BESIDE_JOB


class Trouble(Enum):
    """What an error says about trying again."""

    UNAVAILABLE = auto()  # nothing was sent
    LOCKED = auto()  # it gave up waiting for a lock
    CONFLICT = auto()  # the database rolled it back in a rival's favour
    CUT = auto()  # the connection ended, so a commit may or may not have happened
    FAULT = auto()  # it would fail again


class Session(ABC):
    """One connection, lent to one user at a time."""

    def __init__(self, catalog: Catalog, raw: Any) -> None:
        self.catalog = catalog
        self.raw = raw
        self.exposed = False

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    async def call(self, name: str, params: Params) -> Sequence[Row]:
        """Run one of the catalog's statements."""

    @abstractmethod
    async def run_script(self, text: str) -> None:
        """Run statements that have neither parameters nor results."""

    @abstractmethod
    async def fetch(self, sql: str, args: Sequence[Any], first: bool) -> list[Row]:
        """Run a user's query."""

    @abstractmethod
    async def apply(self, batches: Sequence[Batch]) -> int:
        """Run users' statements in order, and return how many rows the last one changed."""

    async def script(self, name: str, **literals: int | str) -> None:
        await self.run_script(self.catalog.script(name, **literals))

    async def begin(self) -> None:
        await self.script("transaction.begin")

    async def join(self) -> None:  # noqa: B027
        """Before writing on the app's connection: open the transaction that its driver would open for a write."""

    async def configure(self, settings: SessionSettings) -> None:
        """Set variables until the transaction ends."""
        await self.call("transaction.settings", {"names": list(settings), "values": list(settings.values())})

    async def prepare(self) -> None:  # noqa: B027
        """Write what an ORM on this connection has not written yet."""

    async def commit(self) -> None:
        await self.script("transaction.commit")

    async def roll_back(self) -> None:
        """Roll back whatever may be open, while another error is being raised."""
        with suppress(Exception):
            await self.script("transaction.rollback")

    async def close(self, *, discard: bool = False) -> None:  # noqa: B027
        """Roll back what is not committed and give the connection back; with `discard`, never use it again."""


class Driver(ABC):
    """The connections to one database."""

    #: Whether a transaction that writes keeps every other writer out, and so every reaper too.
    one_writer: bool
    #: How many connections can write at once.
    size: int

    def __init__(self, catalog: Catalog, display: str) -> None:
        self.catalog = catalog
        self.display = display
        self.identity: object = None

    def exists(self) -> bool:
        """False only where opening the database would create it."""
        return True

    @abstractmethod
    async def open(self, *, create: bool) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def write(self, name: str, params: Params) -> Sequence[Row]:
        """Run one of the catalog's statements as a transaction of its own."""

    @abstractmethod
    async def read(self, name: str, params: Params) -> Sequence[Row]: ...

    @abstractmethod
    async def vital(self, name: str, params: Params, *, writes: bool) -> Sequence[Row]:
        """Run a statement that must not queue behind the app's. Only while listening."""

    @abstractmethod
    async def query(self, sql: str, args: Sequence[Any], first: bool, settings: SessionSettings | None) -> list[Row]:
        """Run a user's query, raising WriteRefused if it writes."""

    @abstractmethod
    async def begin(self, purpose: Purpose, *, take_turns: bool = False) -> Session:
        """Open a transaction. The caller closes the session."""

    async def admit(self, locks: ExitStack, connect: Step, begin: Step) -> None:
        """Open a handler's transaction on one of the app's connections. The caller releases `locks` when it ends."""
        await connect()
        await begin()

    @asynccontextmanager
    async def transaction(self, purpose: Purpose = Purpose.OWN, *, take_turns: bool = False) -> AsyncIterator[Session]:
        """A transaction that is rolled back unless the block commits it."""
        session = await self.begin(purpose, take_turns=take_turns)
        try:
            yield session
        finally:
            await session.close()

    @abstractmethod
    def listening(self, hear: Callable[[str], None] | None) -> AbstractAsyncContextManager[object]:
        """Keep what a worker needs open, and pass on other processes' signals."""

    @abstractmethod
    async def notify(self, signal: str) -> None: ...

    @abstractmethod
    async def let_owners_renew(self) -> None:
        """Return once a living worker would have renewed any lease that has lapsed."""

    @abstractmethod
    def trouble(self, error: BaseException) -> Trouble: ...

    @abstractmethod
    def borrow(self, connection: object) -> Session | None:
        """A session on the app's raw connection, if it is of this dialect."""

    async def identify(self, session: Session) -> object:
        """Something that is equal for all connections to one database."""
        return (await session.call("connection.identity", {}))[0][0]


class WriteRefused(Exception):
    """A read-only query tried to write."""


def idle_limit(lease: float) -> int:
    """For how many milliseconds a worker that has gone silent may keep rows locked."""
    return min(int(max(lease, 2) * 1000), 2**31 - 1)
