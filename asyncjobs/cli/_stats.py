"""`asyncjobs stats`."""

import asyncio
from contextlib import nullcontext, suppress
from datetime import datetime

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from asyncjobs import Jobs, QueueStats
from asyncjobs._durations import to_seconds
from asyncjobs._formats import span
from asyncjobs.cli._arguments import json_option
from asyncjobs.cli._output import say_json
from asyncjobs.cli._tables import cell, stdout, table, text
from asyncjobs.cli._target import queue_options, run_connected

_COUNTS = {"waiting": "", "due": "yellow", "running": "cyan", "completed": "green", "cancelled": "", "dead": "red"}


@click.command()
@click.option("--watch", "-w", is_flag=True, help="Keep refreshing until Ctrl-C. With --json, print a line each time.")
@click.option("--interval", default="1s", show_default=True, metavar="DURATION", help="The time between refreshes.")
@json_option
@queue_options
def stats(watch: bool, interval: str, as_json: bool) -> None:
    """Count each queue's jobs by state."""
    pause, console = to_seconds(interval, "--interval", positive=True), stdout()

    async def print_them(jobs: Jobs) -> None:
        while True:
            queues = await jobs.stats()
            if as_json:
                say_json(queues)
            else:
                console.print(_render(queues))
            if not watch:
                return
            await asyncio.sleep(pause)

    async def redraw_them(jobs: Jobs) -> None:
        with Live(console=console, auto_refresh=False) as live:
            while True:
                queues = _render(await jobs.stats())
                live.update(Group(queues, Text(f"\n{datetime.now():%H:%M:%S}  Ctrl-C to stop", "dim")), refresh=True)
                await asyncio.sleep(pause)

    with suppress(KeyboardInterrupt) if watch else nullcontext():
        run_connected(redraw_them if watch and console.is_interactive and not as_json else print_them)


def _render(queues: dict[str, QueueStats]) -> RenderableType:
    if not queues:
        return Text("There are no jobs.")
    numbers = [*map(str.capitalize, _COUNTS), "Oldest due"]
    result = table("Queue", *numbers, numbers=numbers, elastic=["Queue"])
    for name, queue in queues.items():
        counts = [(getattr(queue, state), style) for state, style in _COUNTS.items()]
        result.add_row(
            cell(name).append(" (paused)" if queue.paused else "", "yellow"),
            *(text(f"{count:,}", style if count else "dim") for count, style in counts),
            text(None if queue.oldest_due_age is None else span(queue.oldest_due_age)),
        )
    return result
