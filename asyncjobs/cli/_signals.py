"""Requests to stop, as callbacks on the event loop."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(callback: Callable[[int], object], *names: str) -> Iterator[None]:
    """Unlike `loop.add_signal_handler`, this works on Windows too, where some of the signals do not exist."""
    loop = asyncio.get_running_loop()
    previous = {
        number: signal.signal(number, lambda number, _: loop.call_soon_threadsafe(callback, number))
        for number in signal.Signals
        if number.name in names
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
