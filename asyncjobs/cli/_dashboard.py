"""`asyncjobs dashboard`."""

from importlib.util import find_spec

import click

from asyncjobs.cli._output import say
from asyncjobs.cli._target import load_jobs, queue_options, run_connected

_EXTRA = ("starlette", "jinja2", "uvicorn")


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks a free one.")
@click.option("--app", metavar="MODULE:NAME", help="The app's Jobs, so that its schedules can be run from the page.")
@queue_options
def dashboard(port: int, app: str | None) -> None:
    """Serve the dashboard, to this machine only.

    Open the link that it prints: the token in it is the way in.
    """
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise click.ClickException(
            f"the dashboard needs {', '.join(missing)}: install asyncjobs-sql with its extra, "
            "as in pip install '.[dashboard]'"
        )
    from asyncjobs.dashboard.server import serve

    def announce(link: str) -> None:
        say(f"The dashboard is at {link} (Ctrl-C to stop)")

    run_connected(lambda jobs: serve(jobs, port=port, announce=announce), load_jobs(app))
