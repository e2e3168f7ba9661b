"""`asyncjobs pause` and `asyncjobs resume`."""

import click

from asyncjobs import Jobs
from asyncjobs.cli._arguments import json_option
from asyncjobs.cli._output import note, say, say_json
from asyncjobs.cli._target import queue_options, run_connected


@click.command()
@click.argument("queue", default="default")
@json_option
@queue_options
def pause(queue: str, as_json: bool) -> None:
    """Keep every worker from starting a queue's jobs.

    Running jobs finish, and new ones can still be enqueued. QUEUE is `default` unless given.
    """
    run_connected(lambda jobs: _set_paused(jobs, queue.strip(), True, as_json))


@click.command()
@click.argument("queue", default="default")
@json_option
@queue_options
def resume(queue: str, as_json: bool) -> None:
    """Let workers start a paused queue's jobs again.

    QUEUE is `default` unless given.
    """
    run_connected(lambda jobs: _set_paused(jobs, queue.strip(), False, as_json))


async def _set_paused(jobs: Jobs, queue: str, paused: bool, as_json: bool) -> None:
    known = await jobs.stats()
    changed = await (jobs.pause(queue) if paused else jobs.resume(queue))
    if as_json:
        say_json({"queue": queue, "paused": paused, "changed": changed})
    elif changed:
        say(f"{'Paused' if paused else 'Resumed'} queue {queue}.")
    else:
        say(f"Queue {queue} {'was paused already' if paused else 'was not paused'}.")
    # A queue is only a name on its jobs, so a typo cannot be told from one that is yet to be used.
    if known and queue not in known:
        note(f"No job is in a queue named {queue!r}. The queues in use are: {', '.join(sorted(known))}.")
