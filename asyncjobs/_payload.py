"""Jobs and results as JSON text.

Pydantic's own errors show values, so ours are raised outside the `except` block, where nothing is chained to them.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails, from_json, to_json
from pydantic_core.core_schema import ErrorType

from asyncjobs._errors import PayloadError
from asyncjobs._payload_schema import field_names
from asyncjobs._payload_shape import MAX_PAYLOAD_BYTES, TOO_LARGE, Unstorable, check_size, difference, fields_of

JobT = TypeVar("JobT", bound=BaseModel)

PAYLOAD_CONFIG = ConfigDict(
    ser_json_inf_nan="strings",  # unlike bare NaN and Infinity, these are JSON that the databases can read
    ser_json_bytes="base64",
    val_json_bytes="base64",
    hide_input_in_errors=True,
)

_NOT_JSON = "holds something that JSON cannot, such as an arbitrary object, undeclared bytes or a lone surrogate"
_MAX_PROBLEMS = 5
# Pydantic's stock messages are safe to show when all that they quote comes from the type, not from the input.
_STOCK_ERRORS = frozenset(get_args(ErrorType)) - {"value_error", "assertion_error"}
_SAFE_CONTEXT = frozenset(
    {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "actual_length", "field_type"}
    | {"pattern", "expected", "class", "class_name", "discriminator"}
)


def encode(job: BaseModel) -> str:
    """Return the JSON from which `decode` rebuilds an equal job, or raise a PayloadError that names the field."""
    job_type, values = type(job), job.__dict__
    try:
        # Only a model with extras or cached properties has other values than __dict__ shows.
        plain = job.__pydantic_extra__ is None and len(values) == len(job_type.__pydantic_fields__)
        data = _write((values if plain else fields_of(job) or {}).values(), _dump, job)
        rebuilt = job_type.__pydantic_validator__.validate_json(data, by_alias=False, by_name=True)
        problem = None if plain and _plainly_equal(job, rebuilt) else difference(job, rebuilt)
        if problem is None:
            return data.decode()
    except Unstorable as error:
        problem = _blame_field(job) or f"the payload {error}"
    except Exception as error:
        problem = _blame_field(job) or f"it would not be read back ({_describe(job_type, error)})"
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
    try:
        return _write([value], partial(to_json, inf_nan_mode="strings"), value).decode()
    except Unstorable as error:
        problem = str(error)
    raise PayloadError(f"The result ({type(value).__name__}) cannot be stored: it {problem}")


def _dump(job: BaseModel, only: set[str] | None = None) -> bytes:
    # By name, because a field's aliases for reading and for writing need not agree. Warnings would show values.
    return type(job).__pydantic_serializer__.to_json(job, include=only, by_alias=False, round_trip=True, warnings=False)


def _plainly_equal(job: BaseModel, rebuilt: BaseModel) -> bool:
    try:
        return job.__dict__ == rebuilt.__dict__ and job.__pydantic_private__ is None
    except Exception:  # left to the careful comparison
        return False


def _write(values: Collection[object], serialize: Callable[[Any], bytes], whole: object) -> bytes:
    """Serialize `whole`, which consists of `values`, within the limits. Raises only Unstorable."""
    try:
        check_size(values)
        data = serialize(whole)
    except Unstorable:
        raise
    except Exception as error:
        raise Unstorable(_NOT_JSON) from error
    if len(data) > MAX_PAYLOAD_BYTES:
        raise Unstorable(TOO_LARGE)
    return data


def _blame_field(job: BaseModel) -> str | None:
    """Find a field that fails even alone, since the errors of the serializer and the parser do not name one."""
    for name, value in (fields_of(job) or {}).items():
        try:
            from_json(_write([value], partial(_dump, only={name}), job))
        except Unstorable as error:
            return f"{name} {error}"
        except ValueError:
            return f"{name} is nested too deeply to be read back"
    return None


def _describe(job_type: type[BaseModel], error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"one of its validators raised {type(error).__name__}"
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
