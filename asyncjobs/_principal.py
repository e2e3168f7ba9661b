"""Whom a job runs for."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from asyncjobs._errors import ConfigurationError
from asyncjobs._names import Key, to_key


@dataclass(frozen=True, init=False)
class Principal:
    """A user, their tenant and their rights. Ids are kept as text."""

    user_id: str | None
    tenant: str | None
    rights: frozenset[str]

    def __init__(self, user_id: Key | None = None, tenant: Key | None = None, rights: Iterable[str] = ()) -> None:
        object.__setattr__(self, "user_id", None if user_id is None else to_key(user_id, "user_id"))
        object.__setattr__(self, "tenant", None if tenant is None else to_key(tenant, "tenant"))
        object.__setattr__(self, "rights", _to_rights(rights))


LoadRights = Callable[[Principal], Awaitable[Iterable[str] | None]]
SettingsFor = Callable[[Principal], Mapping[str, object] | None]

ambient_principal: ContextVar[Principal | None] = ContextVar("asyncjobs_principal", default=None)


def current_principal() -> Principal | None:
    """The principal in force: that of the enclosing `acting_as`, or of the running job."""
    return ambient_principal.get()


@contextmanager
def acting_as(principal: Principal | None) -> Iterator[None]:
    """Jobs enqueued in the block run for `principal`, and reads see only its tenant's jobs. None lifts both."""
    if principal is not None and not isinstance(principal, Principal):
        raise ConfigurationError(f"acting_as takes a Principal or None, not {type(principal).__name__}")
    entered = ambient_principal.set(principal)
    try:
        yield
    finally:
        ambient_principal.reset(entered)


async def as_of_now(recorded: Principal, load_rights: LoadRights) -> Principal:
    """The principal with only those recorded rights that the account still has."""
    if recorded.user_id is None and not recorded.rights:
        return recorded  # there is no account to ask about, and nothing to take away
    rights = await load_rights(recorded)
    if rights is None:
        return Principal(tenant=recorded.tenant)
    return Principal(recorded.user_id, recorded.tenant, recorded.rights & _to_rights(rights))


def _to_rights(rights: Iterable[str]) -> frozenset[str]:
    if isinstance(rights, str | bytes) or not isinstance(rights, Iterable):
        raise ConfigurationError(f"rights must be a collection of str, not {type(rights).__name__}")
    given = list(rights)
    if not all(isinstance(right, str) for right in given):
        raise ConfigurationError("each of the rights must be a str")
    return frozenset(to_key(right, "a right") for right in given)
