"""Small pieces of asyncio that several parts share."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


def detached(work: Coroutine[Any, Any, T], name: str) -> asyncio.Task[T]:
    """A task that serves many callers, and so must not inherit the transaction or principal of the first."""
    return asyncio.get_running_loop().create_task(work, name=name, context=Context())


async def end(*tasks: asyncio.Task[Any]) -> None:
    """Cancel the tasks and wait for them."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Alarm:
    """Wakes one waiter. A ring that comes while it is busy is kept for its next wait."""

    __slots__ = ("_rung", "_waiter")

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if not self._rung:
            self._rung = True
            if self._waiter is not None and not self._waiter.done():
                self._waiter.set_result(None)

    async def wait(self, timeout: float | None = None) -> None:
        if not self._rung:
            loop = asyncio.get_running_loop()
            timer = None if timeout is None else loop.call_later(timeout, self.ring)
            self._waiter = loop.create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer is not None:
                    timer.cancel()
        self._rung = False
