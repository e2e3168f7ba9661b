"""Wake-ups, within the process and across processes."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from asyncjobs._store.driver import Driver
from asyncjobs._tasks import detached

# What there is to look at, as bits. The first two are also 1 << track.
PLAIN, LANED, STEERED = 1, 2, 4
EVERYTHING = PLAIN | LANED | STEERED

# PostgreSQL commits transactions that notify one at a time. So only the first signal after a quiet spell goes with
# its commit, which is the soonest way; the rest follow their commits, merged. The spell is measured in commits, so it
# grows on a slow disk, and when processes start to queue.
_QUIET_COMMITS = 5
_GAP = 0.004


class Bell:
    def __init__(self, driver: Driver, enabled: bool) -> None:
        self._driver = driver
        self._enabled = enabled
        self._name = secrets.token_hex(4)
        self._listeners: list[Callable[[int], None]] = []
        self._unsent = 0
        self._sent_at = 0.0
        self._sender: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def listening(self, listener: Callable[[int], None]) -> AsyncIterator[None]:
        async with self._driver.listening(self._hear if self._enabled else None):
            self._listeners.append(listener)
            try:
                yield
            finally:
                self._listeners.remove(listener)

    def ring(self, signal: int, *, sent: bool = False) -> None:
        """Tell workers of something that has been committed. `sent` means that other processes have been told."""
        if not self._enabled or not signal:
            return
        for listener in self._listeners:
            listener(signal)
        if not sent and not self._driver.one_writer:
            self._unsent |= signal
            if self._sender is None:
                self._sender = detached(self._send(), "asyncjobs bell")

    def with_own_commit(self, signal: int, commit_seconds: float) -> str | None:
        """The message to send inside a commit of ours, if now is the time for one."""
        now = time.monotonic()
        if not self._enabled or now - self._sent_at < max(_QUIET_COMMITS * commit_seconds, 1.5 * _GAP):
            return None
        self._sent_at = now
        return f"{signal} {self._name}"

    def with_apps_commit(self, signal: int) -> str | None:
        """The message to send inside a commit that we will not see, and so must hear of like everyone else."""
        return str(signal) if self._enabled else None

    async def close(self) -> None:
        if self._sender is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sender, 0.5)

    def _hear(self, message: str) -> None:
        signal, _, sender = message.partition(" ")
        if sender != self._name:
            self.ring(int(signal) if signal in ("1", "2", "3") else EVERYTHING, sent=True)

    async def _send(self) -> None:
        try:
            while self._unsent:
                await asyncio.sleep(self._sent_at + _GAP - time.monotonic())
                signal, self._unsent, self._sent_at = self._unsent, 0, time.monotonic()
                with suppress(Exception):  # the poll makes up for a lost signal
                    await self._driver.notify(f"{signal} {self._name}")
        finally:
            self._sender = None
