"""How a run ends, as the store records it."""

from typing import NamedTuple, Protocol

from asyncjobs._records import State


class Outcome(NamedTuple):
    state: State
    error: str | None = None
    #: A failed attempt to add to the record, as JSON.
    failure: str | None = None
    result: str | None = None
    # For a job that goes back to wait. Without a delay it keeps its due time.
    delay: float | None = None
    refund: bool = False
    hold: bool = False
    suspect: bool | None = None


class Ended(Protocol):
    """A run and its outcome. A job that waits has no token."""

    @property
    def id(self) -> int: ...
    @property
    def token(self) -> int | None: ...
    @property
    def outcome(self) -> Outcome: ...
    @property
    def progress(self) -> str | None: ...


class Unclaimed(NamedTuple):
    id: int
    outcome: Outcome
    token: None = None
    progress: None = None


COMPLETED = Outcome(State.COMPLETED)
CANCELLED = Outcome(State.CANCELLED, "cancelled on request")
EXPIRED = Outcome(State.CANCELLED, "expired before it could start")
HANDED_BACK = Outcome(State.WAITING, refund=True)
