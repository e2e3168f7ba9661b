"""Helpers for the tests of plain values."""

import pytest
from pydantic import BaseModel, ConfigDict, create_model

from asyncjobs._payload import PAYLOAD_CONFIG

SECRET = "hunter2"


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", **PAYLOAD_CONFIG)


class Lenient(Payload, arbitrary_types_allowed=True):
    pass


def type_with(annotation, default=...):
    """A job type with one field, `cargo`."""
    return create_model("Ship", __base__=Lenient, cargo=(annotation, default))


def job_with(annotation, value):
    return type_with(annotation)(cargo=value)


def refusal(error_type, function, *args):
    """Return the message of the error that the call raises, having checked that nothing in it gives SECRET away."""
    with pytest.raises(error_type) as caught:
        function(*args)
    assert SECRET not in repr(caught.value)
    assert caught.value.__cause__ is None
    assert caught.value.__context__ is None
    return str(caught.value)
