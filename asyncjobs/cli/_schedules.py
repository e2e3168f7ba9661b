"""`asyncjobs schedules`."""

import click

from asyncjobs import Jobs
from asyncjobs._formats import relative
from asyncjobs.cli._arguments import json_option
from asyncjobs.cli._output import note, say_enqueued, say_json
from asyncjobs.cli._tables import stdout, table, text
from asyncjobs.cli._target import load_jobs, queue_options, run_connected


@click.command()
@click.option("--app", metavar="MODULE:NAME", help="List what this app declares, not what workers have stored.")
@click.option("--run", "name", metavar="NAME", help="Enqueue this schedule's job now. Needs --app.")
@json_option
@queue_options
def schedules(app: str | None, name: str | None, as_json: bool) -> None:
    """List recurring jobs, with their last and next runs."""
    if name is not None:
        if app is None:
            raise click.UsageError("--run needs --app, since only the app can make a schedule's job")
        say_enqueued(run_connected(lambda jobs: jobs.run_schedule(name), load_jobs(app)), as_json)
        return
    records = run_connected(Jobs.schedules, load_jobs(app))
    if as_json:
        say_json(records)
    elif not records:
        note("There are no schedules." if app else "No worker has stored a schedule. --app lists those of an app.")
    else:
        rows = table("Name", "Cadence", "Timezone", "Last run", "Next run", elastic=["Name", "Cadence"])
        for each in records:
            runs = (moment and relative(moment) for moment in (each.last_run_at, each.next_run_at))
            rows.add_row(*map(text, (each.name, each.cadence, each.timezone, *runs)))
        stdout().print(rows)
