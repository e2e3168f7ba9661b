"""The harness's end of a producer or worker."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from benchmarks import ROOT
from benchmarks.chaos.proxy import Proxy

_STOP_PATIENCE = 60


class Process:
    """`mishaps` lists the times that it ended by itself, or would not stop."""

    def __init__(self, name: str, arguments: list[str], url: str, proxy: Proxy | None, folder: Path) -> None:
        self.name = name
        self.proxy = proxy
        self.mishaps: list[str] = []
        self._arguments = arguments
        self._url = proxy.url if proxy else url
        self._log = folder / f"{name}.log"
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "benchmarks.chaos.member", *self._arguments),
                cwd=ROOT,
                env=os.environ | {"ASYNCJOBS_DATABASE": self._url},
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the harness, which cleans up in order.
            )
        assert self._process.stdout
        await self._process.stdout.readline()

    @property
    def failed(self) -> bool:
        return bool(self.mishaps or (self._process and self._process.returncode not in (None, 0, -signal.SIGKILL)))

    def send(self, number: signal.Signals) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.send_signal(number)

    async def kill(self) -> None:
        await self._end(signal.SIGKILL, -signal.SIGKILL)

    async def stop(self) -> None:
        await self._end(signal.SIGTERM, 0)

    async def _end(self, number: signal.Signals, expected: int) -> None:
        if self._process is None:
            return
        self.send(number)
        try:
            status = await asyncio.wait_for(self._process.wait(), _STOP_PATIENCE)
        except TimeoutError:
            self.mishaps.append(f"{self.name} did not stop within {_STOP_PATIENCE} s")
            await self.kill()
            return
        if status != expected:
            self.mishaps.append(f"{self.name} ended with status {status}:\n{self._log.read_text()[-2000:]}")
        self._process = None
