"""What workers cost while there is nothing to do."""

import asyncio
from typing import NamedTuple

from benchmarks.trial import Trial

SETTLING = 0.3


class IdleCost(NamedTuple):
    """Per second, summed over the workers."""

    cpu: float
    statements: float
    change_checks: float
    """SQLite's wake-ups: `PRAGMA data_version` reads no table and takes no write lock, so it is counted apart."""


async def idle_cost(trial: Trial, seconds: float) -> IdleCost:
    """Needs a trial with `trace=True`, whose workers have started."""
    await asyncio.sleep(SETTLING)
    replies = await trial.order_workers("usage", seconds=seconds)
    sent = [(sql, times) for _, statements in replies for sql, times in statements.items()]
    checks = sum(times for sql, times in sent if "data_version" in sql)
    statements = sum(times for _, times in sent) - checks
    return IdleCost(sum(cpu for cpu, _ in replies) / seconds, statements / seconds, checks / seconds)
