"""The app's worker on a host whose clock is wrong: `python -m tests.faults.skewed SECONDS NAME FOLDER SETTINGS`."""

import asyncio
import datetime
import sys
import time

from tests.faults.app import main

SKEW = float(sys.argv[1])
true_time, true_datetime = time.time, datetime.datetime


class _StandsIn(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, true_datetime)


class SkewedDatetime(true_datetime, metaclass=_StandsIn):
    @classmethod
    def now(cls, tz=None):
        return true_datetime.fromtimestamp(time.time(), tz)


time.time = lambda: true_time() + SKEW
time.time_ns = lambda: int(time.time() * 1e9)
for name, module in list(sys.modules.items()):
    if name.startswith("asyncjobs") and getattr(module, "datetime", None) is true_datetime:
        module.datetime = SkewedDatetime

asyncio.run(main(*sys.argv[2:]))
