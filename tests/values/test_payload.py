import json
import math
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    Json,
    PlainSerializer,
    SecretStr,
    computed_field,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from asyncjobs import Job
from asyncjobs._errors import ConfigurationError, PayloadError
from asyncjobs._payload import decode, encode, encode_result
from asyncjobs._payload_schema import check_rebuildable
from asyncjobs._payload_shape import MAX_PAYLOAD_BYTES
from tests.values.support import SECRET, Payload, job_with, refusal, type_with

T = TypeVar("T")


class Colour(Enum):
    RED = 1


class Address(BaseModel, alias_generator=to_camel):
    post_code: str
    height: float | None = None


class FullAddress(Address):
    street: str


class Login(BaseModel):
    password: SecretStr


class Tree(BaseModel):
    children: list["Tree"] = []


class Box(Payload, Generic[T]):
    item: T


@dataclass
class Point:
    x: float


class Handle:
    pass


class Everything(Payload):
    text: str
    number: int
    ratio: float
    blob: bytes
    price: Decimal
    when: datetime
    span: timedelta
    ids: frozenset[UUID]
    pairs: dict[int, tuple[date, bool | None]]
    anything: Any


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def round_trip(job):
    check_rebuildable(type(job))
    text = encode(job)
    assert "\0" not in text
    json.loads(text, parse_constant=pytest.fail)
    return decode(type(job), text)


def doubled(seed, times):
    for _ in range(times):
        seed = [seed, seed]
    return seed


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def cycle():
    value = {}
    value["self"] = value
    return value


@given(
    st.builds(
        Everything,
        ratio=st.floats(allow_nan=False),
        price=st.decimals(allow_nan=False, allow_infinity=False),
        when=st.datetimes(timezones=st.none() | st.just(UTC)),
        anything=json_values,
    )
)
def test_declared_types_arrive_equal(job):
    assert round_trip(job) == job


@given(st.recursive(json_values | st.binary() | st.dates() | st.decimals(), lambda x: st.tuples(x) | st.lists(x)))
def test_an_undeclared_value_arrives_equal_or_is_refused_by_name(value):
    job = Box(item=value)
    try:
        assert round_trip(job) == job
    except PayloadError as error:
        assert "item" in str(error)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (str, "a\0b\U0001f600"),
        (int, -(2**200)),
        (bytes, b"\xff\0"),
        (list[float], [math.inf, -math.inf]),
        (Colour, Colour.RED),
        (Path, "a/b"),
        (HttpUrl, "https://example.com/a"),
        (time, time(3, tzinfo=UTC)),
        (Json, '{"a": [1]}'),
        (Address, Address(postCode="1")),
        (Point, Point(math.inf)),
        (Tree, Tree(children=[Tree()])),
        (Box[date], {"item": date(2027, 1, 1)}),
        (Annotated[date, Field(strict=True)], date(2027, 1, 1)),
        (Annotated[SecretStr, PlainSerializer(SecretStr.get_secret_value)], SECRET),
        (Any, nested(90)),
        (Any, doubled("shared", 10)),
    ],
)
def test_awkward_values_arrive_equal(annotation, value):
    job = job_with(annotation, value)
    assert round_trip(job) == job


def test_nan_arrives_as_nan():
    assert math.isnan(round_trip(job_with(dict[str, list[float]], {"a": [math.nan]})).cargo["a"][0])


@pytest.mark.parametrize("fold", [0, 1])
def test_a_time_in_a_repeated_hour_arrives_as_the_same_instant(fold):
    when = datetime(2027, 10, 31, 2, 30, fold=fold, tzinfo=ZoneInfo("Europe/Berlin"))
    assert round_trip(job_with(datetime, when)).cargo.timestamp() == when.timestamp()


def test_aliases_and_derived_values_stay_out_of_the_row():
    class Order(Payload):
        order_id: int = Field(validation_alias="in", serialization_alias="out")
        note: str = Field("", exclude=True)

        @computed_field
        def label(self) -> str:
            return f"#{self.order_id}"

        @cached_property
        def lines(self):
            return count()

    job = Order(**{"in": 7})
    assert next(job.lines) == 0
    assert encode(job) == '{"order_id":7}'
    assert round_trip(job) == job


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (SecretStr, SECRET, "cargo is a SecretStr"),
        (list[Login], [{"password": SECRET}], "cargo[0].password is a SecretStr"),
        (Address, FullAddress(postCode="1", street=SECRET), "cargo would go in as FullAddress and come out as Address"),
        (Address, Address(postCode="1", height=math.nan), "cargo.height is not finite"),
        (Any, math.inf, "cargo is not finite"),
        (Any, (SECRET,), "cargo would go in as tuple"),
        (Any, {SECRET: datetime(2027, 1, 1)}, "cargo[...] would go in as datetime"),
        (Any, {1: SECRET}, "a key of cargo would go in as int"),
        (Any, Decimal("1.5"), "cargo would go in as Decimal"),
        (Any, SECRET.encode(), "cargo would go in as bytes"),
        (Any, Handle(), "cargo holds something that JSON cannot"),
        (str, SECRET + "\ud800", "cargo holds something that JSON cannot"),
        (Any, count(), "cargo holds an iterator"),
        pytest.param(int, 10**5000, "cargo holds an integer too long", id="huge-int"),
        (Any, cycle(), "cargo contains itself"),
        (Any, nested(500), "cargo contains itself or is nested"),
        (Annotated[str, AfterValidator(lambda text: text + "!")], SECRET, "cargo would come out changed"),
        (Annotated[str, Field(exclude=True)], SECRET, "cargo: Field required"),
    ],
)
def test_a_value_that_would_change_is_refused_by_name(annotation, value, expected):
    assert expected in refusal(PayloadError, encode, job_with(annotation, value))


def test_an_excluded_value_is_not_silently_dropped():
    assert "cargo" in refusal(PayloadError, encode, type_with(str, Field("", exclude=True))(cargo=SECRET))


def test_private_state_is_not_silently_dropped():
    class Export(Payload):
        _token: str = ""

    job = Export()
    assert round_trip(job) == job
    job._token = SECRET
    assert "_token" in refusal(PayloadError, encode, job)


@pytest.mark.filterwarnings("error")
def test_a_job_that_skipped_validation_is_checked():
    ship = type_with(int)
    for job in ship.model_construct(), ship.model_construct(cargo=SECRET), ship.model_construct(cargo="1"):
        assert "cargo" in refusal(PayloadError, encode, job)
    assert "typo" in refusal(PayloadError, encode, ship(cargo=1).model_copy(update={"typo": SECRET}))


def test_the_limit_counts_bytes_exactly():
    room = MAX_PAYLOAD_BYTES - len('{"cargo":""}')
    assert len(encode(job_with(str, "x" * room))) == MAX_PAYLOAD_BYTES
    assert "cargo is over the limit" in refusal(PayloadError, encode, job_with(str, "x" * (room - 1) + "é"))


def test_fields_that_fit_alone_may_be_too_large_together():
    class Pair(Payload):
        left: str
        right: str

    half = "x" * (MAX_PAYLOAD_BYTES // 2)
    assert "the payload is over the limit" in refusal(PayloadError, encode, Pair(left=half, right=half))


@pytest.mark.parametrize("write", [encode, encode_result])
@pytest.mark.parametrize(
    "build",
    [lambda: doubled([], 60), lambda: ["x" * 100_000] * 1000, lambda: [[Tree()] * 2000] * 2000],
    ids=["lists", "strings", "models"],
)
def test_a_small_structure_that_would_expand_hugely_is_refused_unwritten(write, build):
    job = job_with(Any, build())
    tracemalloc.start()
    try:
        message = refusal(PayloadError, write, job)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "over the limit of 16 MiB" in message
    assert peak < MAX_PAYLOAD_BYTES


def raising(make_error):
    def validate(value):
        raise make_error(value)

    return Annotated[str, AfterValidator(validate)]


@pytest.mark.parametrize(
    ("annotation", "payload", "expected"),
    [
        (int, {"cargo": SECRET}, "cargo: Input should be a valid integer"),
        (int, {"freight": SECRET}, "cargo: Field required"),
        (int, {"cargo": 1, "old\nname": SECRET}, r"old\nname: Extra inputs"),
        (int, [SECRET], "the payload: Input should be an object"),
        (Literal["a"], {"cargo": SECRET}, "cargo: Input should be 'a'"),
        (UUID, {"cargo": SECRET}, "cargo: not valid (uuid_parsing)"),
        (dict[str, list[Address]], {"cargo": {SECRET: [{}]}}, "cargo.0.post_code: Field required"),
        (list[int], {"cargo": [SECRET] * 100}, "and 95 more"),
        (raising(ValueError), {"cargo": SECRET}, "cargo: refused by a validator"),
        (raising(lambda value: PydanticCustomError("own", value)), {"cargo": SECRET}, "cargo: refused by a validator"),
        (raising(KeyError), {"cargo": SECRET}, "raised KeyError"),
    ],
)
def test_a_row_that_no_longer_fits_names_the_field_and_no_value(annotation, payload, expected):
    assert expected in refusal(PayloadError, decode, type_with(annotation), json.dumps(payload))


def test_a_row_that_is_not_json_is_refused():
    assert "json_invalid" in refusal(PayloadError, decode, type_with(int), "{" + SECRET)


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (Annotated[int, Field(exclude=True)], "cargo is required, but excluded"),
        (Callable[[], None], "cargo is a callable"),
        (Handle, "cargo is an arbitrary object"),
        (Handle | Callable[[], None], "cargo is an arbitrary object"),
        (type[Handle], "cargo is a class"),
        (Iterable[int], "cargo is an iterator"),
        (type_with(Handle), "cargo.cargo is an arbitrary object"),
        ("Missing", "'Missing', which is not defined"),
    ],
)
def test_a_type_that_can_never_be_rebuilt_is_refused(annotation, cause):
    assert cause in refusal(ConfigurationError, check_rebuildable, type_with(annotation))


@pytest.mark.parametrize(
    ("annotation", "default", "value"),
    [
        (Handle | None, ..., None),
        (Handle | int, ..., 1),
        (list[Handle], ..., []),
        (Callable, Field(print, exclude=True), print),
        (Annotated[Callable, BeforeValidator(lambda _: print), PlainSerializer(lambda _: "print")], ..., print),
        (dict[str, str], {"type": "model-fields", "ref": "x"}, {}),
        (Box, ..., Box(item=1)),
    ],
)
def test_a_type_that_can_be_rebuilt_is_accepted(annotation, default, value):
    job = type_with(annotation, default)(cargo=value)
    assert round_trip(job) == job


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (None, None),
        ("a\0b", "a\0b"),
        ((1, Decimal("1.50"), math.inf), [1, "1.50", "Infinity"]),
        ({"at": datetime(2027, 1, 1, tzinfo=UTC)}, {"at": "2027-01-01T00:00:00Z"}),
        ([Tree(), Point(1.5)], [{"children": []}, {"x": 1.5}]),
    ],
)
def test_a_result_is_stored_as_json(value, stored):
    text = encode_result(value)
    assert "\0" not in text
    assert json.loads(text) == stored


@pytest.mark.parametrize("value", [Handle(), cycle(), count(), SECRET + "\ud800", SECRET.encode() + b"\xff"])
def test_a_result_that_cannot_be_stored_is_refused_without_showing_it(value):
    assert "cannot be stored" in refusal(PayloadError, encode_result, value)


def test_text_given_to_a_bytes_field_is_not_read_as_base64():
    class Upload(Job):
        data: bytes
        parts: list[bytes]

    job = Upload(data="abcd", parts=["abcd", b"\xff"])
    assert (job.data, job.parts) == (b"abcd", [b"abcd", b"\xff"])
    assert decode(Upload, encode(job)) == job
