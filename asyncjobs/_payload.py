"""Jobs and results as JSON text.

Pydantic's own errors show values, so ours are raised outside the `except` block, where nothing is chained to them.
"""

from collections.abc import Callable
from typing import TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails, from_json, to_json
from pydantic_core.core_schema import ErrorType

from asyncjobs._errors import PayloadError
from asyncjobs._fingerprint import waiting_key
from asyncjobs._payload_schema import check_rebuildable, field_names
from asyncjobs._payload_shape import MAX_PAYLOAD_BYTES, TOO_LARGE, Unstorable, check_size, difference, fields_of

__all__ = [
    "MAX_PAYLOAD_BYTES",
    "PAYLOAD_CONFIG",
    "check_rebuildable",
    "decode",
    "encode",
    "encode_result",
    "waiting_key",
]

JobT = TypeVar("JobT", bound=BaseModel)

PAYLOAD_CONFIG = ConfigDict(
    ser_json_inf_nan="strings",  # unlike bare NaN and Infinity, these are JSON that the databases can read
    ser_json_bytes="base64",
    val_json_bytes="base64",
    hide_input_in_errors=True,
)

_FLAT = frozenset({int, bool, float, type(None)})
_MAX_PROBLEMS = 5
# Pydantic's stock messages are safe to show when all that they quote comes from the type, not from the input.
_STOCK_ERRORS = frozenset(get_args(ErrorType)) - {"value_error", "assertion_error"}
_SAFE_CONTEXT = frozenset(
    {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "actual_length", "field_type"}
    | {"pattern", "expected", "class", "class_name", "discriminator"}
)


def encode(job: BaseModel) -> str:
    """Return the JSON from which `decode` rebuilds an equal job, or raise a PayloadError that names the field."""
    try:
        for value in job.__dict__.values():
            if type(value) not in _FLAT and (type(value) is not str or len(value) > MAX_PAYLOAD_BYTES):
                check_size(job)
                break
        data = _dump(job)
        if len(data) > MAX_PAYLOAD_BYTES:
            raise Unstorable(TOO_LARGE)
        rebuilt = type(job).__pydantic_validator__.validate_json(data, by_alias=False, by_name=True)
        problem = None if _plainly_equal(job, rebuilt) else difference(job, rebuilt)
        if problem is None:
            return data.decode()
    except Exception as error:
        problem = _blame_field(job) or _describe(type(job), error)
    raise PayloadError(f"{type(job).__qualname__} cannot be stored: {problem}")


def decode(job_type: type[JobT], text: str | bytes) -> JobT:
    """Rebuild a job from its stored JSON, or raise a PayloadError that names the fields that do not fit."""
    try:
        job: JobT = job_type.__pydantic_validator__.validate_json(text, by_alias=False, by_name=True)
        return job
    except Exception as error:
        problem = _describe(job_type, error)
    raise PayloadError(f"The stored payload does not fit {job_type.__qualname__}: {problem}")


def encode_result(value: object) -> str:
    """Return what a handler returned as JSON, or raise a PayloadError."""
    if value is None:
        return "null"
    problem = _why_unwritable(value, lambda: to_json(value, inf_nan_mode="strings"))
    if isinstance(problem, bytes):
        return problem.decode()
    raise PayloadError(f"The result ({type(value).__name__}) cannot be stored: it {problem}")


def _dump(job: BaseModel, only: set[str] | None = None) -> bytes:
    # By name, because a field's aliases for reading and for writing need not agree. Warnings would show values.
    return job.__pydantic_serializer__.to_json(job, include=only, by_alias=False, round_trip=True, warnings=False)


def _plainly_equal(job: BaseModel, rebuilt: BaseModel) -> bool:
    try:
        return job.__dict__ == rebuilt.__dict__ and not (job.__pydantic_private__ or job.__pydantic_extra__)
    except Exception:  # left to the careful comparison
        return False


def _why_unwritable(value: object, write: Callable[[], bytes]) -> bytes | str:
    try:
        check_size(value)
        data = write()
    except Unstorable as error:
        return str(error)
    except Exception:
        return "holds something that JSON cannot, such as an arbitrary object, raw bytes or a lone surrogate"
    return TOO_LARGE if len(data) > MAX_PAYLOAD_BYTES else data


def _blame_field(job: BaseModel) -> str | None:
    """Find a field that cannot be written even alone, since the serializer's errors do not say which it was."""
    for name, value in (fields_of(job) or {}).items():
        problem = _why_unwritable([value], lambda: _dump(job, {name}))  # noqa: B023
        if isinstance(problem, str):
            return f"{name} {problem}"
        try:
            from_json(problem)
        except ValueError:
            return f"{name} is nested too deeply to be read back"
    return None


def _describe(job_type: type[BaseModel], error: Exception) -> str:
    if isinstance(error, Unstorable):
        return f"the payload {error}"
    if not isinstance(error, ValidationError):
        return f"one of its validators or serializers raised {type(error).__name__}"
    names = field_names(job_type)
    details = error.errors(include_url=False, include_input=False)
    problems = list(dict.fromkeys(_describe_one(detail, names) for detail in details))
    more = len(problems) - _MAX_PROBLEMS
    return "; ".join(problems[:_MAX_PROBLEMS]) + (f"; and {more} more" if more > 0 else "")


def _describe_one(detail: ErrorDetails, names: set[str]) -> str:
    kind, location = detail["type"], detail["loc"]
    # A location also holds dict keys, which are data.
    path = [str(part) for part in location if isinstance(part, int) or part in names]
    if kind == "extra_forbidden" and location[-1] not in names:
        path.append(repr(location[-1])[1:-1][:64])
    if kind not in _STOCK_ERRORS:
        reason = "refused by a validator"
    elif detail.get("ctx", {}).keys() <= _SAFE_CONTEXT:
        reason = detail["msg"]
    else:
        reason = f"not valid ({kind})"
    return f"{'.'.join(path) or 'the payload'}: {reason}"
