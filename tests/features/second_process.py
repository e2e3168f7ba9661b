"""A worker in another process: `python -m tests.features.second_process URL NOTIFY`."""

import asyncio
import sys

from asyncjobs import Context
from tests.core.kit import INSERT_NOTE, Held, write_note
from tests.support.queues import fast_jobs


async def hold(job: Held, ctx: Context):
    ctx.db.add(INSERT_NOTE, job.name)
    ctx.report(1, 2, "half way")
    try:
        await asyncio.Event().wait()
    finally:
        print("stopped", job.name)


async def main(url, notify):
    # With signals, only they can explain that it reacts in time.
    jobs = fast_jobs(poll_interval=3600) if notify == "True" else fast_jobs(notify=False)
    jobs.handler(hold)
    jobs.handler(write_note)
    async with jobs.connect(url), jobs.worker():
        print("ready")
        await asyncio.Event().wait()


async def start(spawn, database, *, notify=True):
    process = spawn("-m", __name__, database.url, notify)
    await process.says("ready")
    return process


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
