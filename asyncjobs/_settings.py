"""Settings, from keywords of `Jobs(...)` and from ASYNCJOBS_* variables."""

import re
from datetime import tzinfo
from typing import Any, Literal, TypedDict
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from asyncjobs._cadence import to_zone
from asyncjobs._durations import Duration, to_seconds
from asyncjobs._errors import ConfigurationError

SaveCheck = Literal["warn", "raise", "ignore"]

_SCHEMA_ALIAS = "ASYNCJOBS_SCHEMA"


class SettingKeywords(TypedDict, total=False):
    poll_interval: Duration
    lease: Duration
    retention: Duration | None
    max_attempts: int
    base_retry_delay: Duration
    max_retry_delay: Duration
    save_outside_transaction: SaveCheck
    notify: bool
    pool_size: int
    timezone: str | tzinfo
    schema: str


class Settings(BaseSettings):
    """The settings in force. Durations are in seconds."""

    model_config = SettingsConfigDict(env_prefix="ASYNCJOBS_", env_ignore_empty=True, frozen=True)

    poll_interval: float = 1
    lease: float = 60
    retention: float | None = 7 * 86400
    max_attempts: int = Field(25, ge=1)
    base_retry_delay: float = 10
    max_retry_delay: float = 3600
    save_outside_transaction: SaveCheck = "warn"
    notify: bool = True
    pool_size: int = Field(10, ge=1)
    timezone: ZoneInfo = ZoneInfo("UTC")
    schema_name: str = Field("asyncjobs", validation_alias=_SCHEMA_ALIAS)  # pydantic has the name `schema`

    @classmethod
    def load(cls, keywords: SettingKeywords) -> "Settings":
        if unknown := keywords.keys() - SettingKeywords.__annotations__:
            if "database" in unknown:
                raise ConfigurationError("database is not a setting: pass it to jobs.connect()")
            known = ", ".join(SettingKeywords.__annotations__)
            raise ConfigurationError(f"{min(unknown)} is not a setting; the settings are {known}")
        given: dict[str, Any] = {_SCHEMA_ALIAS if name == "schema" else name: v for name, v in keywords.items()}
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
        name = str(problem["loc"][0]).replace(_SCHEMA_ALIAS, "schema")
        source = "" if name in keywords else f" (from ASYNCJOBS_{name.upper()})"
        raise ConfigurationError(f"bad setting {name}{source}: {problem.get('ctx', {}).get('error', problem['msg'])}")

    @field_validator("poll_interval", "lease", "base_retry_delay", "max_retry_delay", mode="before")
    @classmethod
    def _duration(cls, value: Any, info: ValidationInfo) -> float:
        return to_seconds(value, str(info.field_name), positive=info.field_name in ("poll_interval", "lease"))

    @field_validator("retention", mode="before")
    @classmethod
    def _retention(cls, value: Any) -> float | None:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("none", "forever")):
            return None
        return to_seconds(value, "retention") or None

    @field_validator("max_attempts", "pool_size", mode="before")
    @classmethod
    def _count(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("it must be a whole number")
        return value

    @field_validator("save_outside_transaction", "notify", mode="before")
    @classmethod
    def _word(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("timezone", mode="before")
    @classmethod
    def _zone(cls, value: Any) -> ZoneInfo:
        return to_zone(value)

    @field_validator("schema_name")
    @classmethod
    def _identifier(cls, value: str) -> str:
        value = value.strip().lower()
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", value):
            raise ValueError("it must be up to 63 letters, digits and underscores, and not start with a digit")
        if value in ("public", "sqlite") or value.startswith(("pg_", "sqlite_")):
            raise ValueError(f"{value!r} belongs to the database or the app; the queue needs a name of its own")
        return value
