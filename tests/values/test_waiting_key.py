import math
import os
import subprocess
import sys
from collections import OrderedDict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, PlainSerializer, PlainValidator, RootModel, SecretStr

from asyncjobs._fingerprint import waiting_key
from asyncjobs._payload import encode
from tests.values.support import Payload, job_with


class Work(Payload):
    value: Any


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


Size = Enum("Size", {"SMALL": "s"}, type=str)
Side = Enum("Side", "LEFT RIGHT")

leaves = st.none() | st.integers(-2, 2) | st.text("a:s1;", max_size=2) | st.binary(max_size=1)
values = st.recursive(
    leaves | st.frozensets(leaves, max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(leaves, inner, max_size=3),
    max_leaves=6,
)


def key(value):
    return waiting_key("kind", None, None, Work(value=value))


def reordered(value):
    if isinstance(value, dict):
        return {name: reordered(value[name]) for name in reversed(value)}
    return type(value)(map(reordered, value)) if isinstance(value, (list, tuple)) else value


@given(st.lists(values, min_size=2, max_size=8))
def test_keys_are_equal_exactly_when_payloads_are(payloads):
    for one, other in combinations(payloads + [reordered(payload) for payload in payloads], 2):
        assert (key(one) == key(other)) == (one == other)


@given(st.floats(allow_nan=False) | st.integers() | st.decimals(allow_nan=False))
def test_a_number_has_one_key_whatever_its_type(number):
    assert key(number) == key(Decimal(number))
    if math.isfinite(number):
        assert (key(number) == key(float(number))) == (Fraction(number) == Fraction(float(number)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({0, 8, 16}, frozenset([16, 8, 0])),
        (0.0, -0.0),
        (math.nan, float("nan")),
        (Decimal("1.10"), Decimal("1.1")),
        (Decimal("1E+2"), Decimal("100.00")),
        (Decimal("-0E+999999"), Decimal(0)),
        (Decimal("1E+999999"), Decimal("10E+999998")),
        (Size.SMALL, "s"),
        (datetime(2027, 1, 1, tzinfo=UTC), datetime(2027, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))),
        (time(3, tzinfo=UTC), time(4, tzinfo=timezone(timedelta(hours=1)))),
    ],
)
def test_equal_values_that_are_written_differently_share_a_key(one, other):
    assert key({"deep": [one]}) == key({"deep": [other]})


def test_different_values_have_different_keys():
    repeated = datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    distinct = [
        *(None, "None", "", True, 1, "1", b"1", False, 0, 0.1, Decimal("0.1"), math.inf, -math.inf, "\ud800"),
        *(Decimal("0." + "1" * 40), Decimal("0." + "1" * 41), 2**64, 2**64 + 1),
        *([], {}, set(), [1, 2], [2, 1], [[1], 2], [[1, 2]], ["a", "b"], ["ab"], {1: 2}, {"1": 2}, {2: 1}),
        *(OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), Cat(name="a"), Dog(name="a"), {"name": "a"}),
        *(repeated, repeated.replace(fold=1), repeated.replace(tzinfo=None), date(2027, 10, 31)),
        *(UUID(int=1), UUID(int=2), Side.LEFT, Side.RIGHT, SecretStr("a"), SecretStr("b")),
    ]
    assert len(set(map(key, distinct))) == len(distinct)


def test_objects_that_only_their_own_serializer_can_write_are_told_apart():
    span = Annotated[
        range,
        PlainValidator(lambda value: range(value) if isinstance(value, int) else value),
        PlainSerializer(lambda value: value.stop),
    ]
    for annotation in list[span], RootModel[list[span]]:
        one, twin, other = (job_with(annotation, [stop]) for stop in (1, 1, 2))
        assert encode(one) == '{"cargo":[1]}'
        keys = [waiting_key("kind", None, None, job) for job in (one, twin, other)]
        assert keys[0] == keys[1] != keys[2]


def test_kind_lane_tenant_and_explicit_key_each_count():
    job = Work(value=1)
    names = [None, "None", "", "a", "aa"]
    works = [job, encode(job), "{s5:valuen0x1;}", "", "a"]
    keys = [
        waiting_key(kind, lane, tenant, work) for kind in "ab" for lane in names for tenant in names for work in works
    ]
    assert len(set(keys)) == len(keys)
    assert {len(one) for one in keys} == {32}


def test_the_order_of_fields_in_the_class_does_not_count():
    class Before(Payload):
        a: int = 1
        b: int = 2

    class After(Payload):
        b: int = 2
        a: int = 1

    assert waiting_key("kind", None, None, Before()) == waiting_key("kind", None, None, After())


def test_another_process_computes_the_same_key():
    value = "{'tags': set('abcdefgh'), 'groups': {frozenset('xyz'), frozenset('uvw')}}"
    program = f"""
from tests.values.support import job_with
from asyncjobs._fingerprint import waiting_key
print(waiting_key("kind", None, None, job_with(object, {value})).hex())
"""
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}, cwd=Path(__file__).parents[2]
        )
        for seed in "12"
    }
    assert len(keys) == 1
