"""Checks what reads are filtered by, and confines them to the tenant in force."""

from typing import Any, TypedDict

from asyncjobs._errors import ConfigurationError
from asyncjobs._job import Job
from asyncjobs._names import Key, to_key, to_name
from asyncjobs._principal import current_principal
from asyncjobs._records import State


class Filters(TypedDict, total=False):
    state: State | str | None
    kind: type[Job] | str | None
    lane: Key | None
    queue: str | None
    tenant: Key | None


def tenant_in_force() -> str | None:
    principal = current_principal()
    return None if principal is None else principal.tenant


def check_filters(filters: Filters) -> dict[str, Any]:
    if unknown := filters.keys() - Filters.__annotations__:
        raise ConfigurationError(
            f"{min(unknown)} is not a filter; the filters are {', '.join(Filters.__annotations__)}"
        )
    state, kind, lane, queue = filters.get("state"), filters.get("kind"), filters.get("lane"), filters.get("queue")
    if isinstance(kind, type) and issubclass(kind, Job):
        kind = kind.__job_type__.kind
    state = None if state is None else to_state(state).value
    queue = None if queue is None else to_name(queue, "queue")
    return {
        "state": state,
        "kind": None if kind is None else to_name(kind, "kind"),
        "lane": None if lane is None else to_key(lane, "lane"),
        "queue": queue,
        "tenant": _tenant(filters.get("tenant")),
        # History indexes all states and queues but the usual ones.
        "rare_state": state not in (None, State.COMPLETED),
        "rare_queue": queue not in (None, "default"),
    }


def _tenant(asked: Key | None) -> str | None:
    in_force = tenant_in_force()
    if asked is None:
        return in_force
    asked = to_key(asked, "tenant")
    return asked if in_force in (None, asked) else ""  # no job has the empty tenant


def to_state(state: State | str) -> State:
    try:
        return State(str(state).strip().lower().replace("canceled", "cancelled"))
    except ValueError:
        raise ConfigurationError(f"state must be one of {', '.join(State)}, not {state!r:.60}") from None
