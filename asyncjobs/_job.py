"""The base class of job types."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, Unpack

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema

from asyncjobs._durations import Duration, to_seconds
from asyncjobs._errors import ConfigurationError
from asyncjobs._names import Key, to_int, to_key, to_name, to_priority
from asyncjobs._options import EnqueueOptions, When, check_options, to_expiry, to_flag
from asyncjobs._payload import PAYLOAD_CONFIG
from asyncjobs._payload_schema import keep_text_in_bytes


@dataclass(frozen=True, slots=True)
class JobType:
    """What a job class's keywords say."""

    kind: str = "Job"
    aliases: tuple[str, ...] = ()
    lane: Callable[[Any], Key | None] | str | None = None
    queue: str = "default"
    priority: int = 0
    max_attempts: int | None = None
    timeout: float | None = None
    expires: When = (None, None)
    hold_lane: bool = False
    commit_alone: bool = False


class _Inherited:
    def __repr__(self) -> str:
        return "inherited"


_INHERITED: Any = _Inherited()

_CHECKS: dict[str, Callable[[Any], object]] = {
    "lane": lambda lane: lane if lane is None or callable(lane) else to_key(lane, "lane"),
    "queue": lambda queue: to_name(queue, "queue"),
    "priority": to_priority,
    "max_attempts": lambda attempts: None if attempts is None else to_int(attempts, "max_attempts", 1),
    "timeout": lambda timeout: None if timeout is None else to_seconds(timeout, "timeout", positive=True),
    "expires": lambda expires: (None, None) if expires is None else to_expiry(expires),
    "hold_lane": lambda flag: to_flag(flag, "hold_lane"),
    "commit_alone": lambda flag: to_flag(flag, "commit_alone"),
}


class Job(BaseModel):
    """A job's payload: a frozen pydantic model. Class keywords set the type's options.

    Subclasses inherit all options but `kind` and `aliases`.
    """

    model_config = PAYLOAD_CONFIG | ConfigDict(frozen=True, extra="forbid")

    __job_type__: ClassVar[JobType] = JobType()

    def __init_subclass__(
        cls,
        *,
        kind: str | None = None,
        aliases: Iterable[str] = (),
        lane: Callable[[Any], Key | None] | Key | None = _INHERITED,
        queue: str = _INHERITED,
        priority: int = _INHERITED,
        max_attempts: int | None = _INHERITED,
        timeout: Duration | None = _INHERITED,
        expires: Duration | datetime | None = _INHERITED,
        hold_lane: bool = _INHERITED,
        commit_alone: bool = _INHERITED,
        **unknown: Any,
    ) -> None:
        given = locals()
        super().__init_subclass__()
        try:
            if unknown:
                raise ConfigurationError(
                    f"{min(unknown)} is not an option; there are kind, aliases, {', '.join(_CHECKS)}"
                )
            options: dict[str, Any] = {
                name: check(given[name]) for name, check in _CHECKS.items() if given[name] is not _INHERITED
            }
            options["kind"] = to_name(cls.__qualname__ if kind is None else kind, "kind")
            options["aliases"] = tuple(
                to_name(a, "alias") for a in ([aliases] if isinstance(aliases, str) else aliases)
            )
        except ConfigurationError as error:
            raise ConfigurationError(f"job type {cls.__name__}: {error}") from None
        cls.__job_type__ = replace(cls.__job_type__, **options)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /) -> CoreSchema:
        schema = handler(source)
        keep_text_in_bytes(cls, handler.resolve_ref_schema(schema))
        return schema

    def using(self, **options: Unpack[EnqueueOptions]) -> "JobWithOptions":
        """This job with options of its own, for `enqueue_many`."""
        return JobWithOptions(self, check_options(options))


@dataclass(frozen=True, slots=True)
class JobWithOptions:
    """What `job.using(...)` returns."""

    job: Job
    options: dict[str, Any]
