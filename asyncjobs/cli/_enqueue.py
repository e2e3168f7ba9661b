"""`asyncjobs enqueue`."""

import json
import sys
from decimal import Decimal
from typing import Any

import click
from pydantic import ConfigDict, ValidationError

from asyncjobs import Job, Jobs, PayloadError, Principal, acting_as
from asyncjobs.cli._arguments import duration, json_option, moment
from asyncjobs.cli._output import say_enqueued
from asyncjobs.cli._target import load_jobs, queue_options, run_connected

_EXAMPLE = """'{"order_id": 7}'"""


@click.command()
@click.argument("kind")
@click.argument("payload", default="{}")
@click.option("--app", metavar="MODULE:NAME", help="Validate with this app's job class, and apply its options.")
@click.option("--delay", metavar="DURATION", callback=duration, help="Run it after this long, such as 90s or 1h30m.")
@click.option("--at", metavar="TIME", callback=moment, help="Run it at this time, such as 2030-01-31T09:00Z.")
@click.option("--expires", metavar="DURATION", callback=duration, help="Cancel it if it has not started by then.")
@click.option("--lane", metavar="NAME", help="Jobs of one lane run one at a time.")
@click.option("--queue", metavar="NAME", help="The queue to put it in.")
@click.option("--priority", type=int, help="From -10 to 10; higher runs first.")
@click.option("--unless-waiting", is_flag=True, help="Do nothing if the same work already waits.")
@click.option("--key", help="What makes it the same work, in place of the payload.")
@click.option("--replace", is_flag=True, help="Give the waiting twin this payload and due time.")
@click.option("--user", metavar="ID", help="The user that it runs for.")
@click.option("--tenant", metavar="ID", help="The tenant that it runs for.")
@json_option
@queue_options
def enqueue(
    kind: str, payload: str, app: str | None, user: str | None, tenant: str | None, as_json: bool, **options: Any
) -> None:
    """Add a job of type KIND.

    PAYLOAD is a JSON object, or - to read one from standard input. Without --app it is stored unchecked, and the
    lane, queue and priority that the job's class sets do not apply.
    """
    jobs = load_jobs(app)
    job = _build(_untyped(kind) if app is None else _declared(jobs, kind), _read(payload))
    with acting_as(None if user is None and tenant is None else Principal(user, tenant)):
        say_enqueued(run_connected(lambda jobs: jobs.enqueue(job, **options), jobs), as_json)


def _untyped(kind: str) -> type[Job]:
    class Payload(Job, kind=kind):
        model_config = ConfigDict(extra="allow")

    Payload.__qualname__ = kind  # what errors call it
    return Payload


def _declared(jobs: Jobs, kind: str) -> type[Job]:
    types, kind = jobs.job_types, kind.strip()
    matches = [kind] if kind in types else [each for each in types if each.casefold() == kind.casefold()]
    if len(matches) != 1:
        raise click.UsageError(f"the app has no job type {kind!r}; it has {', '.join(sorted(types)) or 'none'}")
    return types[matches[0]]


def _read(payload: str) -> str:
    try:
        fields = json.loads(sys.stdin.buffer.read() if payload == "-" else payload, parse_float=_exact_float)
    except (ValueError, RecursionError) as error:
        raise PayloadError(f"the payload is not valid JSON ({error}); write it as in {_EXAMPLE}") from None
    if not isinstance(fields, dict):
        raise PayloadError(f"the payload must be a JSON object, as in {_EXAMPLE}")
    return json.dumps(fields)


def _exact_float(digits: str) -> float:
    number = float(digits)
    if Decimal(repr(number)) != Decimal(digits):
        raise click.UsageError("a number in the payload would be rounded; shorten it, or write it as a string")
    return number


def _build(job_type: type[Job], payload: str) -> Job:
    try:
        return job_type.model_validate_json(payload, by_alias=True, by_name=True)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc'])) or 'the payload'}: {each['msg']}" for each in error.errors()]
    raise PayloadError(f"the payload does not fit {job_type.__qualname__}: {'; '.join(problems)}")
