"""Which queue a command works on."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import click

from asyncjobs import Jobs
from asyncjobs.cli._importing import import_object

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    # The group and its command share `meta`, so the option works on either side of the command's name.
    if value is not None:
        ctx.meta[f"asyncjobs.{option.name}"] = value


def _shared_option(*names: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, metavar=metavar, help=help, expose_value=False, callback=_remember)


database_option = _shared_option(
    "--database", "-d", metavar="URL", help="postgresql://... or sqlite:///path. Default: ASYNCJOBS_DATABASE."
)
schema_option = _shared_option(
    "--schema", metavar="NAME", help="The queue's schema or table prefix. Default: ASYNCJOBS_SCHEMA, or asyncjobs."
)
demo_database_option = _shared_option(
    "--database", "-d", metavar="URL", help="Run it there, in tables of its own. Default: a throwaway SQLite file."
)


def queue_options(command: Command) -> Command:
    return database_option(schema_option(command))


def given(option: str) -> str | None:
    """A shared option as it was typed, whatever the environment says."""
    value: str | None = click.get_current_context().meta.get(f"asyncjobs.{option}")
    return value


def database_url() -> str:
    url = given("database")
    if url is None:
        url = os.environ.get("ASYNCJOBS_DATABASE") or None
    if url is None:
        raise click.UsageError("no database: pass --database URL, or set ASYNCJOBS_DATABASE")
    return url


def load_jobs(app: str | None = None) -> Jobs:
    """The app's own `Jobs`, or else one that knows no job types."""
    schema = given("schema")
    plain = Jobs() if schema is None else Jobs(schema=schema)
    if app is None:
        return plain
    if schema is not None:
        os.environ["ASYNCJOBS_SCHEMA"] = schema  # the app makes its Jobs as it is imported
    jobs = import_object(app, default_name="jobs")
    if not isinstance(jobs, Jobs):
        raise click.UsageError(f"{app} is not an instance of asyncjobs.Jobs")
    if schema is not None and jobs.settings.schema_name != plain.settings.schema_name:
        raise click.UsageError(f"{app} sets schema={jobs.settings.schema_name!r} itself, so --schema cannot change it")
    return jobs


def run_connected(work: Callable[[Jobs], Awaitable[T]], jobs: Jobs | None = None) -> T:
    """Run `work` on a queue that must exist already: a mistyped SQLite path makes no new database."""

    async def connected() -> T:
        async with (jobs or load_jobs()).connect(database_url(), migrate=False) as queue:
            return await work(queue)

    return asyncio.run(connected())
