"""One run of one job, from its claim until its outcome is committed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from asyncjobs._app import App
from asyncjobs._handlers import Handler
from asyncjobs._log import printable
from asyncjobs._principal import Principal
from asyncjobs._store.driver import Row, SessionSettings
from asyncjobs._store.inserts import NewJob
from asyncjobs._store.outcome import COMPLETED, Outcome
from asyncjobs._store.scope import Scope
from asyncjobs._store.store import Store
from asyncjobs._store.writes import Write


class Interruption(Enum):
    TIMEOUT = auto()
    CANCELLED = auto()  # by jobs.cancel()
    STOPPING = auto()
    LEASE = auto()  # it has been lost, or cannot be renewed


@dataclass(slots=True)
class Workplace:
    """What the runs of one worker share."""

    app: App
    store: Store
    state: Any
    on_progress: Callable[["Run"], None] = lambda run: None


@dataclass(frozen=True, slots=True)
class Death:
    """For an `on_dead` hook: the job that died."""

    id: int
    error: str


class Run:
    # Most runs never change these, so they cost nothing to set up.
    principal: Principal | None = None
    settings: SessionSettings | None = None
    death: Death | None = None
    progress: str | None = None
    writes: list[Write] | None = None
    follow_ups: list[NewJob] | None = None
    follow_up_ids: Sequence[int | None] = ()
    #: The job's transaction, and since when it has been open.
    scope: Scope | None = None
    scope_since: float | None = None
    #: What has doomed the attempt, whatever the handler does about it.
    spoiled: Exception | None = None
    unawaited = 0  # calls of ctx.db.execute
    interruption: Interruption | None = None
    begun = False
    #: The handler goes on in spite of its interruption.
    abandoned = False
    #: The handler has ended or been given up on, and `outcome` is being committed.
    ended = False
    outcome: Outcome = COMPLETED
    #: The failure as the log may show it, once the fence has let it count.
    failed_with: str | None = None
    #: A commit's reply was lost, so a refusal by the fence may mean that it succeeded.
    in_doubt = False
    #: Whose slot it takes: the track that it was claimed on, or None if it was reaped.
    track: int | None = None
    handler: Handler

    def __init__(self, row: Row, token: int, safe_until: float, workplace: Workplace) -> None:
        self.id: int
        self.kind: str
        self.queue: str
        self.lane: str | None
        self.attempt: int
        (
            self.id, self.kind, self.queue, self.lane, self.payload, self.attempt,
            self.user_id, self.tenant, self.rights, self.trace, self.waited, _,
        ) = row  # fmt: skip
        self.token = token
        #: By this process's clock: when to stop the handler unless the lease has been renewed.
        self.safe_until = safe_until
        self.workplace = workplace

    def __str__(self) -> str:
        return f"job {self.id} ({printable(self.kind)})"

    @property
    def fields(self) -> dict[str, object]:
        """For a log record."""
        return {"job_id": self.id, "kind": self.kind, "attempt": self.attempt, "queue": self.queue}
