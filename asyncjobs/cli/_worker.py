"""`asyncjobs worker`."""

import asyncio
import logging
import signal
from collections.abc import Callable
from importlib import import_module
from typing import Any

import click

from asyncjobs import Jobs, Worker
from asyncjobs._log import log, printable
from asyncjobs.cli._arguments import duration
from asyncjobs.cli._importing import import_object
from asyncjobs.cli._signals import on_signals
from asyncjobs.cli._target import database_url, load_jobs, queue_options

_LEVELS = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)


@click.command()
@click.argument("app", metavar="MODULE:NAME")
@click.option("--concurrency", "-c", default=100, show_default=True, help="The most jobs without a lane at once.")
@click.option("--lane-concurrency", default=100, show_default=True, help="The most lanes at once.")
@click.option(
    "--queues", "--queue", "-q", multiple=True, metavar="NAMES", help="Only these queues; repeat it, or use commas."
)
@click.option(
    "--shutdown-grace",
    metavar="DURATION",
    callback=duration,
    help="How long running jobs get after a signal, before they are handed back. Default: as long as they need.",
)
@click.option("--state", metavar="MODULE:NAME", help="The object that handlers get as ctx.state.")
@click.option("--migrate/--no-migrate", default=True, help="Apply pending migrations first (default), or only check.")
@click.option("--log-level", type=_LEVELS, help="Default: info, unless the app sets up logging itself.")
@queue_options
def worker(
    app: str, queues: tuple[str, ...], state: str | None, migrate: bool, log_level: str | None, **options: Any
) -> None:
    """Run an app's jobs, as in `asyncjobs worker app:jobs`.

    SIGTERM or Ctrl-C lets the running jobs finish. A second signal hands them back for another worker.
    """
    jobs = load_jobs(app)
    if not jobs.job_types:
        raise click.UsageError(f"{app} has no handlers; name a module that imports them")
    url, names = database_url(), [name.strip() for each in queues for name in each.split(",")]
    shared = None if state is None else import_object(state, default_name="state")
    the_worker = jobs.worker(queues=names or None, state=shared, **options)
    _log_to_stderr(log_level)
    work = f"{', '.join(sorted(jobs.job_types))} from {', '.join(names) or 'all queues'}"
    with asyncio.Runner(loop_factory=_loop_factory()) as runner:
        runner.run(_serve(jobs, url, migrate, the_worker, printable(work)))


async def _serve(jobs: Jobs, url: str, migrate: bool, worker: Worker, work: str) -> None:
    stops: list[asyncio.Task[None]] = []
    signalled = asyncio.Event()

    def stop(number: int) -> None:
        plan = "handing running jobs back" if stops else "letting running jobs finish; signal again to hand them back"
        log.info("%s: %s", signal.Signals(number).name, plan)
        stops.append(asyncio.create_task(worker.stop(hurry=bool(stops))))
        signalled.set()

    # Until it has connected there is nothing to drain, so signals keep their usual meaning.
    async with jobs.connect(url, migrate=migrate):
        with on_signals(stop, "SIGINT", "SIGTERM"):
            async with worker:
                log.info("worker started: running %s", work)
                await signalled.wait()
            await asyncio.gather(*stops)
    log.info("worker stopped")


def _log_to_stderr(level: str | None) -> None:
    # This does nothing if the app has set logging up. Only our logger goes down to debug: the drivers' show payloads.
    others = "INFO" if level in (None, "debug") else str(level).upper()
    logging.basicConfig(level=others, format="%(asctime)s %(levelname)-7s %(name)s: %(message)s")
    if level is not None:
        log.setLevel(level.upper())


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    try:
        factory: Callable[[], asyncio.AbstractEventLoop] = import_module("uvloop").new_event_loop
    except ImportError:
        return None
    return factory
