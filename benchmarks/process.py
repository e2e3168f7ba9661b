"""The harness's end of a contender's process."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import click

from benchmarks import ROOT
from benchmarks.contenders.registry import NODE_MODULES, Contender

LONGEST_REPLY = 2**30


class Process:
    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        self._name, self._process = name, process
        self.pid = process.pid

    async def order(self, order: str, **arguments: object) -> Any:
        return await self.exchange([order, arguments])

    async def exchange(self, message: object) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        if not (reply := await self._process.stdout.readline()):
            raise click.ClickException(f"A process of {self._name} ended with status {await self._process.wait()}.")
        return json.loads(reply)


@asynccontextmanager
async def spawn(contender: Contender) -> AsyncIterator[Process]:
    """Start a process, which then waits for its settings."""
    # Whatever configures the user's own queues must neither steer a benchmark nor point it at their tables.
    environment = {k: v for k, v in os.environ.items() if not k.upper().startswith(("ASYNCJOBS_", "PGQUEUER_"))}
    process = await asyncio.create_subprocess_exec(
        *contender.command,
        cwd=ROOT,
        env=environment | {"NODE_PATH": str(NODE_MODULES)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=LONGEST_REPLY,
        process_group=0,  # Ctrl-C is for the harness, which cleans up in order.
    )
    try:
        yield Process(contender.name, process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
