"""Looks inside payload values: what they hold, how big they will be, and where two of them differ."""

import dataclasses
import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel, RootModel
from pydantic_core import to_json

MAX_PAYLOAD_BYTES = 16 * 1024 * 1024
TOO_LARGE = "is over the limit of 16 MiB"

# Well inside the 200 levels that pydantic's JSON parser reads.
_MAX_DEPTH = 100
# Just under the 4,300 digits that pydantic and Python's json module read.
_MAX_INT_BITS = 14_000
_LEAST_SIZES: dict[type, int] = {bool: 4, type(None): 4, float: 3, date: 12, datetime: 21, UUID: 38}


class Unstorable(Exception):
    """Says why a value cannot be stored, without showing it."""


def fields_of(value: object) -> dict[str, Any] | None:
    """Return the fields of a model or dataclass, and None for any other value."""
    if isinstance(value, BaseModel):
        # __dict__ also holds what cached properties have computed.
        declared = type(value).__pydantic_fields__
        fields = {name: item for name, item in value.__dict__.items() if name in declared}
        return fields | (value.__pydantic_extra__ or {})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def check_size(values: Collection[object]) -> None:
    """Raise Unstorable if writing `values` as JSON is sure to pass the limits, without writing them."""
    _least_size(values, 0, {})


def _least_size(items: Collection[Any], depth: int, seen: dict[int, tuple[int, object]]) -> int:
    if depth > _MAX_DEPTH:
        raise Unstorable(f"contains itself or is nested more than {_MAX_DEPTH} levels deep")
    size = len(items)
    for item in items:
        kind = type(item)
        if kind is str:
            size += len(item)
        elif kind is int:
            if (bits := item.bit_length()) > _MAX_INT_BITS:
                raise Unstorable("holds an integer too long for JSON")
            size += bits >> 2
        elif kind in _LEAST_SIZES:
            size += _LEAST_SIZES[kind]
        elif known := seen.get(id(item)):
            # Each shared object is measured once, so a structure that expands hugely costs no more than it holds.
            size += known[0]
        else:
            inner = _least_size_of_object(item, depth + 1, seen)
            seen[id(item)] = inner, item  # keeping the object keeps its id from being reused
            size += inner
        if size > MAX_PAYLOAD_BYTES:
            raise Unstorable(TOO_LARGE)
    return size


def _least_size_of_object(value: Any, depth: int, seen: dict[int, tuple[int, object]]) -> int:
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return _least_size(value, depth, seen)
    if isinstance(value, dict):
        return _least_size(value, depth, seen) + _least_size(value.values(), depth, seen)
    if (fields := fields_of(value)) is not None:
        names = 0 if isinstance(value, RootModel) else sum(map(len, fields))
        return names + _least_size(fields.values(), depth, seen)
    if isinstance(value, (str, bytes, bytearray)):
        return len(value)
    if isinstance(value, Iterator):
        raise Unstorable("holds an iterator, which can be read only once; use a list")
    return len(to_json(value, fallback=lambda _: 0))


def difference(sent: Any, received: Any, path: str = "") -> str | None:
    """Say where and how two values first differ, or return None. Shows field names and types, never data."""
    children = _children(sent, received, path)
    # The job itself is always compared field by field, since its == overlooks names that are not fields.
    if (path or children is None) and _equal(sent, received):
        return None
    if children is not None:
        return next(filter(None, (difference(*child) for child in children)), None)
    before, after = type(sent).__name__, type(received).__name__
    if hasattr(sent, "get_secret_value"):
        how = f"is a {before}, which would be masked; pass an id and look the secret up in the handler"
    elif isinstance(sent, float) and not math.isfinite(sent):
        how = "is not finite, so it needs a field declared as float (in a nested model, ser_json_inf_nan='strings' too)"
    elif before != after:
        how = f"would go in as {before} and come out as {after}; declare its exact type"
    else:
        how = "would come out changed; check that it is not excluded, and that its validators and serializers keep it"
    return f"{path or 'it'} {how}"


def _equal(sent: Any, received: Any) -> bool:
    try:
        if isinstance(sent, datetime) and isinstance(received, datetime):
            # In the hour that a clock change repeats or skips, == denies that one instant in two zones is equal.
            return not sent - received
        if isinstance(sent, (float, Decimal)) and sent != sent:
            return isinstance(received, (float, Decimal)) and received != received
        return sent is received or bool(sent == received)
    except Exception:  # such as an array, whose == has no truth value
        return False


def _children(sent: Any, received: Any, path: str) -> Iterator[tuple[Any, Any, str]] | None:
    """Pair up the parts of two values of one shape."""
    if type(sent) is not type(received):
        return None
    if (ours := _state(sent)) is not None and (theirs := _state(received)) is not None:
        prefix = path and f"{path}."
        return ((ours.get(name), theirs.get(name), prefix + name) for name in ours | theirs)
    if isinstance(sent, Mapping) and len(sent) == len(received):
        pairs = zip(sent.items(), received.items(), strict=True)
        return (
            child
            for (key, item), (new_key, new_item) in pairs
            for child in ((key, new_key, f"a key of {path}"), (item, new_item, f"{path}[...]"))
        )
    if isinstance(sent, (list, tuple, deque)) and len(sent) == len(received):
        return ((item, new, f"{path}[{index}]") for index, (item, new) in enumerate(zip(sent, received, strict=True)))
    return None


def _state(value: object) -> dict[str, Any] | None:
    fields = fields_of(value)
    if fields is None or not isinstance(value, BaseModel):
        return fields
    # model_copy(update=...) accepts names that are not fields, and they are never written.
    strays = {name: value.__dict__.get(name) for name in value.model_fields_set - fields.keys()}
    return fields | strays | (value.__pydantic_private__ or {})
