"""One process of the bank: `worker`, or `producer NUMBER SEED JOURNAL`. SIGTERM stops it."""

import asyncio
import logging
import os
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.chaos.bank import OUTAGES, jobs
from benchmarks.chaos.producer import Producer

# Shorter than the slowest handlers, so that some jobs are handed back.
_GRACE = 0.1


async def main(role: str, *arguments: str) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.set_exception_handler(_die)
    async with AsyncExitStack() as stack:
        while True:
            try:
                await stack.enter_async_context(jobs.connect(migrate=False))
                break
            except OUTAGES:
                await asyncio.sleep(0.1)
        if role == "worker":
            async with jobs.worker(concurrency=400, shutdown_grace=_GRACE):
                print("ready", flush=True)
                await stopping.wait()
        else:
            print("ready", flush=True)
            number, seed, journal = arguments
            await Producer(int(number), int(seed), Path(journal)).run(stopping)


def _die(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An exception that nobody handles is a finding too."""
    loop.default_exception_handler(context)
    os._exit(1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(message)s")
    uvloop.run(main(*sys.argv[1:]))
