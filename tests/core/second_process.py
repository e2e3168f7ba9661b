"""Another host of the same app: `python -m tests.core.second_process ROLE URL SETTINGS_AS_JSON`."""

import asyncio
import json
import os
import sys
import time

from asyncjobs import Context, Job
from tests.core.kit import Note, write_note
from tests.support.queues import fast_jobs

TAGS = [f"tag-{n}" for n in range(20)]


class Step(Job):
    """Adds one to its lane's counter by reading and then writing, which only exclusive lanes get right."""

    lane: str


class Tagged(Job):
    number: int
    tags: set[str]
    weights: dict[str, int]


async def step(job: Step, ctx: Context):
    began = time.monotonic()
    count = await ctx.db.fetchval("SELECT count FROM counters WHERE lane = $1", job.lane)
    await asyncio.sleep(0.005)
    ctx.db.add("UPDATE counters SET count = $1 WHERE lane = $2", count + 1, job.lane)
    return {"saw": count, "pid": os.getpid(), "began": began, "ended": time.monotonic()}


async def worker(jobs):
    jobs.handler(write_note)
    jobs.handler(step)
    async with jobs.worker(concurrency=5, lane_concurrency=2):
        print("ready")
        await asyncio.Event().wait()


async def producer(jobs):
    """Once a first job appears, races to enqueue the same work, built in this process's own hash order."""
    print("ready")
    while not await jobs.count():
        await asyncio.sleep(0.002)
    for number in range(30):
        job = Tagged(number=number, tags=set(TAGS), weights=dict.fromkeys(set(TAGS), 1))
        if await jobs.enqueue(job, unless_waiting=True) is not None:
            print("wrote", number)


async def sudden_death(jobs):
    await jobs.enqueue(Note(text="acknowledged"))
    os._exit(0)


async def main(role, url, settings):
    jobs = fast_jobs(**json.loads(settings))
    async with jobs.connect(url):
        await globals()[role](jobs)


def start(spawn, role, database, *, env=None, **settings):
    """Start a process that plays one of the roles above."""
    return spawn("-m", __name__, role.__name__, database.url, json.dumps(settings), env=env)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
