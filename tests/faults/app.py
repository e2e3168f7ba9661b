"""The app that these tests break. As a program it is a worker: `python -m tests.faults.app NAME FOLDER SETTINGS`."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from asyncjobs import Context, Job, every
from tests.support.queues import fast_jobs

CREATE_EFFECTS = "CREATE TABLE effects (name text NOT NULL, worker text NOT NULL)"
INSERT_EFFECT = "INSERT INTO effects VALUES ($1, $2)"


class Step(Job):
    name: str
    #: It runs until its gate is open.
    gated: bool = False
    #: While it waits for that, it blocks the event loop.
    blocking: bool = False
    in_transaction: bool = False
    seconds: float = 0
    #: On the worker with this name it raises in the end.
    fails_on: str | None = None
    exits: bool = False


class App:
    """Runs `Step` on a `Jobs`, and remembers what started and what was cancelled."""

    def __init__(self, jobs, name="here", is_open: Callable[[str], bool] | None = None):
        self.jobs = jobs
        self.started, self.cancelled, self.gates = [], [], set()
        is_open = is_open or self.gates.__contains__

        @jobs.handler
        async def step(job: Step, ctx: Context):
            self.started.append(job.name)
            ctx.db.add(INSERT_EFFECT, job.name, name)
            if job.in_transaction:
                await ctx.db.begin()
            logging.getLogger(__name__).info("started %s.", job.name)
            try:
                await asyncio.sleep(job.seconds)
                while job.gated and not is_open(job.name):
                    if job.blocking:
                        time.sleep(0.01)
                    else:
                        await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                self.cancelled.append(job.name)
                raise
            if job.exits:
                os._exit(9)
            if job.fails_on == name:
                raise RuntimeError("as planned")

    def working(self, **options):
        """A worker that does not wait for its handlers when the block ends, so a failed test cannot hang."""
        return self.jobs.worker(**{"shutdown_grace": 0} | options)


async def effects(database):
    """The names of the steps whose writes were committed, sorted."""
    return sorted(await database.column("SELECT name FROM effects"))


async def main(name, folder, settings):
    logging.basicConfig(level=logging.INFO)
    settings = json.loads(settings)
    tick = settings.pop("tick", None)
    app = App(fast_jobs(**settings), name, lambda step: Path(folder, f"{name}-{step}").exists())
    if tick:
        app.jobs.schedule(Step(name="tick"), every(seconds=tick))
    async with app.jobs.connect(), app.jobs.worker():
        print("working")
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
