"""Keeps a worker's loops going, whatever fails."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator

from asyncjobs._log import discreet, log

_REPEAT_AFTER = 30.0


def backoff(longest: float) -> Iterator[float]:
    """Pauses between tries, from short to `longest`."""
    pause = 0.02
    while True:
        yield min(pause, longest)
        pause = min(pause * 2, longest)


class Complaints:
    """An outage is logged when it starts, and then only now and then."""

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def about(self, doing: str, error: BaseException) -> None:
        now = time.monotonic()
        if doing not in self._last or now - self._last[doing] > _REPEAT_AFTER:
            self._last[doing] = now
            log.error("could not %s, and will keep trying: %s", doing, discreet(error))


async def forever(doing: str, step: Callable[[], Awaitable[None]], longest_pause: float) -> None:
    complaints, pauses = Complaints(), None
    while True:
        try:
            await step()
            pauses = None
            continue
        except Exception as error:
            complaints.about(doing, error)
        pauses = pauses or backoff(longest_pause)
        await asyncio.sleep(next(pauses))
