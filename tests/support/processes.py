"""Real second processes."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import PATIENCE, eventually

ROOT = Path(__file__).parents[2]


class Process:
    """`python *arguments`, able to import `tests` and `benchmarks`, with all its output in one log."""

    def __init__(self, arguments, log_path, *, env=None, cwd=ROOT):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self._popen = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=cwd,
                env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    @property
    def returncode(self):
        """None while it runs."""
        return self._popen.poll()

    def signal(self, signum):
        self._popen.send_signal(signum)

    async def says(self, text, *, timeout=PATIENCE):
        """Wait until the log holds `text`; fail at once if the process ends without it."""
        await eventually(lambda: self.returncode is not None or text in self.log, timeout=timeout)
        assert text in self.log, f"the process ended with {self.returncode}"

    async def wait(self, *, timeout=PATIENCE):
        """Wait for the end, and return the exit code."""
        await eventually(lambda: self.returncode is not None, timeout=timeout)
        return self.returncode

    def kill(self):
        """SIGKILL it and its children, if it still runs."""
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._popen.wait()
