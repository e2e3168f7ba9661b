"""`asyncjobs migrate`."""

import asyncio

import click

from asyncjobs import Jobs
from asyncjobs.cli._output import note, say
from asyncjobs.cli._target import database_url, load_jobs, queue_options


@click.command()
@click.option("--sql", "only_print", is_flag=True, help="Print the statements instead of running them.")
@queue_options
def migrate(only_print: bool) -> None:
    """Create the queue's tables, or bring them up to date."""
    asyncio.run(_migrate(load_jobs(), database_url(), only_print))


async def _migrate(jobs: Jobs, url: str, only_print: bool) -> None:
    statements = await jobs.migration_sql(url)
    if not statements:
        (note if only_print else say)("The queue is up to date.")
    elif only_print:
        click.echo(statements)
    else:
        async with jobs.connect(url):
            say("Migrated. The queue is up to date.")
