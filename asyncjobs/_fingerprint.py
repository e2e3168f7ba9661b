"""The key by which two jobs count as the same work.

Keys are stored, so a change to what is hashed here lets one more copy of each waiting job in after an upgrade.
"""

from collections import OrderedDict, deque
from collections.abc import Mapping
from datetime import UTC, datetime, time
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import PydanticSerializationError, to_json

from asyncjobs._payload_shape import fields_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A Decimal with a greater exponent is too long to spell out, and equals no int that can be stored.
_MAX_EXPONENT = 5000


def waiting_key(kind: str, lane: str | None, tenant: str | None, work: BaseModel | str) -> bytes:
    """Hash a job that `encode` has accepted, or the explicit key that stands in for it."""
    payload = _spell(work) if isinstance(work, str) else _spell_fields(work, fields_of(work) or {})
    return sha256(f"{_spell(kind)}{_spell(lane)}{_spell(tenant)}{payload}".encode(errors="surrogatepass")).digest()


def _spell(value: Any) -> str:
    """Spell equal values alike and others differently. Each spelling marks its own end, so they can be joined."""
    if isinstance(value, str):
        return "".join(("s", str(len(value)), ":", value))  # formatting a str enum would give its name
    if value is None or isinstance(value, bool):
        return f"{value};"
    if isinstance(value, (int, float, Decimal)):
        return f"n{_spell_number(value)};"
    if isinstance(value, (list, tuple, deque)):
        return f"{'(' if isinstance(value, tuple) else '['}{''.join(map(_spell, value))}]"
    if isinstance(value, Mapping):
        entries = [_spell(key) + _spell(item) for key, item in value.items()]
        return f"{{{''.join(entries if isinstance(value, OrderedDict) else sorted(entries))}}}"
    if isinstance(value, (set, frozenset)):
        return f"<{''.join(sorted(map(_spell, value)))}>"
    if isinstance(value, (bytes, bytearray)):
        return f"b{value.hex()};"
    if isinstance(value, datetime) and value.utcoffset() is not None:
        since = value - _EPOCH
        return f"t{since.days},{since.seconds},{since.microseconds};"
    if isinstance(value, time) and value.utcoffset() is not None:
        return "c" + _spell(datetime.combine(_EPOCH, value))
    return _spell_object(value)


def _spell_number(value: float | Decimal) -> str:
    if isinstance(value, Decimal):
        if value.is_nan():
            return "nan"
        if value.is_finite() and abs(value.adjusted()) < _MAX_EXPONENT and value == value.to_integral_value():
            value = int(value)
        elif Decimal.from_float(float(value)) == value:
            value = float(value)
        else:
            # Decimal.normalize would round to the precision of the caller's context.
            sign, digits, _ = value.as_tuple()
            return f"d{sign},{''.join(map(str, digits)).rstrip('0')},{value.adjusted()}"
    if isinstance(value, float) and not value.is_integer():
        return value.hex()
    return hex(int(value))


def _spell_object(value: Any) -> str:
    # Without type parameters: Box[int](item=1) equals Box(item=1).
    label = "o" + _spell(type(value).__name__.partition("[")[0])
    if (fields := fields_of(value)) is not None:
        return label + _spell_fields(value, fields)
    if isinstance(value, Enum):
        return label + _spell(value.value)
    if hasattr(value, "get_secret_value"):
        return label + _spell(value.get_secret_value())
    return "j" + _spell(to_json(value).decode())


def _spell_fields(owner: object, fields: dict[str, Any]) -> str:
    entries = []
    for name in sorted(fields):
        try:
            spelling = _spell(fields[name])
        except PydanticSerializationError:
            # An arbitrary object, which only the serializer of the model around it can write.
            if not isinstance(owner, BaseModel):
                raise
            only = None if isinstance(owner, RootModel) else {name}
            spelling = _spell(owner.model_dump(mode="json", include=only, round_trip=True, warnings=False))
        entries.append(_spell(name) + spelling)
    return f"{{{''.join(entries)}}}"
