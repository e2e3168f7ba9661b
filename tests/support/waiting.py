"""Waiting on conditions."""

import asyncio
import inspect
import time

import pytest

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 30


async def eventually(check, *, timeout=PATIENCE):
    """Call `check` (plain or async) until it gives something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := await _evaluate(check)):
        if time.monotonic() > deadline:
            pytest.fail(f"still {value!r} after {timeout} s")
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


async def never(check, *, during=0.25):
    """Fail if `check` (plain or async) gives something true in the next `during` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + during
    while not (value := await _evaluate(check)):
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(0.02)
    pytest.fail(f"became {value!r}")


async def soon(awaitable, *, timeout=PATIENCE):
    """Await something that would hang if the library were wrong."""
    async with asyncio.timeout(timeout):
        return await awaitable


async def _evaluate(check):
    value = check()
    return await value if inspect.isawaitable(value) else value
