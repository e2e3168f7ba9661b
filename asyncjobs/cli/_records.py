"""`asyncjobs list` and `asyncjobs show`."""

import json
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

import click
from rich.table import Table
from rich.text import Text

from asyncjobs import JobNotFound, JobRecord, Jobs, Progress
from asyncjobs._formats import relative
from asyncjobs._log import printable
from asyncjobs.cli._arguments import filter_options, job_id, json_option
from asyncjobs.cli._output import note, say_json, to_json
from asyncjobs.cli._pages import pages
from asyncjobs.cli._tables import STATE_STYLES, cell, stdout, table, text, timestamp
from asyncjobs.cli._target import queue_options, run_connected

_ERROR_WIDTH = 200


@click.command("list")
@filter_options
@click.option("--limit", "-n", type=click.IntRange(1), default=50, show_default=True, help="The most jobs to list.")
@click.option("--all", "everything", is_flag=True, help="List every job that matches, whatever the limit.")
@click.option("--oldest-first", is_flag=True, help="Start from the lowest id.")
@click.option("--after", metavar="ID", help="Go on from the last id of an earlier list.")
@json_option
@queue_options
def list_jobs(
    limit: int, everything: bool, oldest_first: bool, after: str | None, as_json: bool, **filters: Any
) -> None:
    """List jobs, newest first."""
    start, most = None if after is None else job_id(after), None if everything else limit

    async def print_them(jobs: Jobs) -> None:
        found = pages(jobs, filters, brief=not as_json, limit=most, after=start, newest_first=not oldest_first)
        last = await (_print_json(found) if as_json else _print_rows(found))
        if last is not None and await jobs.find(
            limit=1, after=last, newest_first=not oldest_first, brief=True, **filters
        ):
            note(f"There are more: add --after {last} for the next ones, or --all.")

    run_connected(print_them)


@click.command()
@click.argument("id")
@json_option
@queue_options
def show(id: str, as_json: bool) -> None:
    """Show a job's payload, result and failed attempts."""
    number = job_id(id)
    record = run_connected(lambda jobs: jobs.get(number))
    if record is None:
        raise JobNotFound(f"there is no job {number}")
    if as_json:
        say_json(record)
        return
    for line in _describe(record):
        stdout().print(line, soft_wrap=True)


async def _print_json(found: AsyncIterator[list[JobRecord]]) -> int | None:
    """One array, written a page at a time. Returns the last id."""
    last = None
    async for page in found:
        click.echo(("[\n" if last is None else ",\n") + ",\n".join(map(to_json, page)), nl=False)
        last = page[-1].id
    click.echo("[]" if last is None else "\n]")
    return last


async def _print_rows(found: AsyncIterator[list[JobRecord]]) -> int | None:
    console, last = stdout(), None
    async for page in found:
        console.print(_rows(page))
        last = page[-1].id
    if last is None:
        note("No jobs match.")
    return last


def _rows(records: list[JobRecord]) -> Table:
    columns = {
        "ID": [cell(job.id) for job in records],
        "Kind": [cell(job.kind) for job in records],
        "State": [cell(job.state, STATE_STYLES[job.state]) for job in records],
        "Queue": [cell(job.queue) for job in records],
        "Lane": [cell(job.lane) for job in records],
        "Tries": [cell(job.attempts) for job in records],
        "When": [cell(relative(_last_change(job))) for job in records],
        "Error": [cell(job.error and job.error[:_ERROR_WIDTH]) for job in records],
    }
    # A column that says nothing leaves its room to the others.
    for heading, usual in (("Queue", "default"), ("Lane", "-"), ("Error", "-")):
        if all(each.plain == usual for each in columns[heading]):
            del columns[heading]
    rows = table(*columns, numbers=["ID", "Tries"], elastic=["Kind", "Queue", "Lane", "Error"])
    for row in zip(*columns.values(), strict=True):
        rows.add_row(*row)
    return rows


def _last_change(job: JobRecord) -> datetime:
    """Or, for a waiting job, its due time."""
    return job.finished_at or (job.started_at if job.state == "running" else None) or job.run_at


def _describe(record: JobRecord) -> list[Text]:
    times = {
        "Created": record.created_at,
        "Due": record.run_at,
        "Started": record.started_at,
        "Finished": record.finished_at,
        "Expires": record.expires_at,
    }
    facts = {
        "Kind": record.kind,
        "Queue": record.queue,
        "Lane": record.lane,
        "Priority": record.priority or None,
        "User": record.user_id,
        "Tenant": record.tenant,
        "Attempts": record.attempts,
        "Progress": record.progress and _progress(record.progress),
        "Error": record.error,
    }
    values = {name: text(fact) for name, fact in facts.items() if fact is not None}
    values |= {name: timestamp(moment) for name, moment in times.items() if moment is not None}
    lines = [Text.assemble((f"Job {record.id} ", "bold"), (record.state, STATE_STYLES[record.state]))]
    lines += [Text.assemble((f"  {name:<10}", "dim"), value) for name, value in values.items()]
    for heading, value in (("Payload", record.payload), ("Result", record.result)):
        if value is not None:
            lines += [Text(f"\n{heading}", "bold"), _block(json.dumps(value, indent=2, ensure_ascii=False))]
    for failure in record.errors:
        lines.append(Text.assemble((f"\nAttempt {failure.attempt} failed", "bold"), " at ", timestamp(failure.at)))
        lines.append(_block(failure.traceback or failure.error))
    return lines


def _block(lines: str) -> Text:
    return Text("\n".join(f"  {printable(line)}" for line in lines.rstrip("\n").split("\n")))


def _progress(progress: Progress) -> str:
    done, total, message = progress
    return f"{done}{'' if total is None else f' of {total}'}{f': {message}' if message else ''}"
