"""What all parts of one `Jobs` share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from asyncjobs._errors import ConfigurationError, UsageError
from asyncjobs._handlers import Handler
from asyncjobs._principal import LoadRights, Principal, SettingsFor
from asyncjobs._schedule import Schedule
from asyncjobs._settings import Settings
from asyncjobs._store.driver import SessionSettings
from asyncjobs._store.inserts import NewJob
from asyncjobs._store.store import Store
from asyncjobs._telemetry import Telemetry


@dataclass
class App:
    settings: Settings
    telemetry: Telemetry
    handlers: Callable[[], dict[str, Handler]]
    load_rights: LoadRights | None
    session_settings: SettingsFor | None
    middleware: list[Callable[..., Awaitable[Any]]] = field(default_factory=list)
    schedules: dict[str, Schedule] = field(default_factory=dict)
    connected: Store | None = None
    #: Under `testing.fake`, where the app's own connect and workers do nothing.
    faked: bool = False
    #: The state that the app gave such a worker.
    faked_state: object = None
    #: Handlers that the save check has warned about.
    warned: set[str] = field(default_factory=set)

    @property
    def store(self) -> Store:
        if self.connected is None:
            raise UsageError("not connected: use this inside `async with jobs.connect(...)`")
        return self.connected

    def settings_for(self, principal: Principal | None) -> SessionSettings | None:
        if principal is None or self.session_settings is None:
            return None
        settings = self.session_settings(principal) or {}
        if not hasattr(settings, "items"):
            raise ConfigurationError(f"session_settings must return a mapping, not {type(settings).__name__}")
        # Empty, not NULL: NULL would give the variable its default, which may be some tenant's.
        return {name: "" if value is None else str(value) for name, value in settings.items()}

    def count_enqueued(self, jobs: Sequence[NewJob], ids: Sequence[int | None]) -> None:
        if (instruments := self.telemetry.instruments()) is not None:
            instruments.count("sent", jobs)
            instruments.count("enqueued", [job for job, id in zip(jobs, ids, strict=True) if id is not None])
