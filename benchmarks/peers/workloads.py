"""The workloads that every contender runs, and each contender's best settings for them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from benchmarks.contenders.agent import Settings
from benchmarks.contenders.registry import GRAPHILE, HUEY, OURS, PGQUEUER, PROCRASTINATE, Contender
from benchmarks.database import Database, Postgres, Sqlite
from benchmarks.fairness import share_out
from benchmarks.stats import percentile
from benchmarks.trial import Bench

Figures = dict[str, float]
LANES = 1000
HOT_LANE = 50_000


@dataclass(frozen=True)
class Entry:
    name: str
    contender: Contender
    settings: Settings = field(default_factory=dict)
    rate: float = 0
    """Roughly its jobs per second. That only sizes the backlog, so that all contenders work about equally long."""

    def at(self, rate: float = 0, **settings: object) -> "Entry":
        return replace(self, rate=rate, settings=self.settings | settings)


@dataclass(frozen=True)
class Workload:
    name: str
    database: type[Database]
    measure: Callable[[Bench, str, Entry], Awaitable[Figures]]
    entries: Sequence[Entry]


async def _drain(bench: Bench, label: str, entry: Entry, *, lanes: int = 0, **settings: Any) -> Figures:
    backlog = [f"lane-{n % lanes}" if lanes else None for n in range(bench.jobs_for(entry.rate))]
    async with bench.trial(label, entry.contender, **entry.settings, **settings) as trial:
        await trial.start(backlog)
        return {"jobs/s": await trial.drain(limit=2 * bench.seconds)}


async def _hot_lane(bench: Bench, label: str, entry: Entry) -> Figures:
    async with bench.trial(label, entry.contender, "sleep", nap=0.01, **entry.settings) as trial:
        await trial.start(["hot"] * min(HOT_LANE, bench.jobs_for(HOT_LANE)))
        waits = await trial.trickle(rate=10, seconds=bench.seconds, laned=True)
        await asyncio.sleep(0.1)  # For the last quiet job to finish, so that it is not taken from the hot lane's count.
        end = time.time()
        finished = len(trial.lanes) - await trial.unfinished() - len(waits)
        await trial.finish()
    elapsed = end - min(run.start for run in trial.runs)
    return {"jobs/s": max(0, finished) / elapsed, "quiet p50 ms": percentile(waits, 50)}


async def _fairness(bench: Bench, label: str, entry: Entry) -> Figures:
    return {"Jain's index": (await share_out(bench, "hot"))["Jain's index"] or 0}


async def _enqueue(bench: Bench, label: str, entry: Entry, **shape: int) -> Figures:
    async with bench.trial(label, entry.contender, **entry.settings) as trial:
        return {"jobs/s": await trial.flood(bench.seconds, **shape)}


async def _latency(bench: Bench, label: str, entry: Entry) -> Figures:
    async with bench.trial(label, entry.contender, **entry.settings) as trial:
        await trial.start()
        await trial.trickle(rate=50, seconds=bench.seconds / 5)  # Warms connections and prepared statements.
        waits = await trial.trickle(rate=50, seconds=bench.seconds)
        await trial.finish()
    return {"p50 ms": percentile(waits, 50), "p99 ms": percentile(waits, 99)}


defaults = Entry("asyncjobs", OURS)
tuned = Entry("asyncjobs-tuned", OURS, {"worker": {"concurrency": 5000, "lane_concurrency": 1000}})
# The peers' settings are the best of a sweep on two cores.
pgqueuer = Entry("pgqueuer", PGQUEUER, {"batch": 1000, "slots": 2000, "pooled": True})
procrastinate = Entry("procrastinate", PROCRASTINATE, {"slots": 30, "poll": 5})
huey = Entry("huey", HUEY)
graphile = Entry("graphile-worker", GRAPHILE, {"slots": 24, "worker": {}})
# Its local queue would run a lane's jobs side by side, so only workloads without lanes get it.
graphile_drain = graphile.at(60_000, worker={"localQueue": {"size": 5000}, "completeJobBatchDelay": 0})
graphile_insert = graphile.at(12_000, slots=16, worker={"localQueue": {"size": 2000}, "completeJobBatchDelay": 50})
pgqueuer_insert = pgqueuer.at(8000, batch=250, slots=500)

_insert = partial(_drain, handler="insert")
# The handlers sleep, because no-op ones would hide an overlap within a lane.
_lanes = partial(_drain, handler="sleep", nap=0.001, lanes=LANES)
_producers = [defaults, pgqueuer.at(pooled=False), graphile, procrastinate]

WORKLOADS = [
    Workload(
        "drain",
        Postgres,
        _drain,
        [defaults.at(40_000), tuned.at(65_000), pgqueuer.at(28_000), graphile_drain, procrastinate.at(1000)],
    ),
    Workload(
        "insert",
        Postgres,
        _insert,
        [defaults.at(30_000), tuned.at(50_000), pgqueuer_insert, graphile_insert, procrastinate.at(1000)],
    ),
    Workload(
        "lanes", Postgres, _lanes, [defaults.at(15_000), tuned.at(20_000), graphile.at(600), procrastinate.at(1000)]
    ),
    Workload("hot-lane", Postgres, _hot_lane, [defaults, graphile, procrastinate.at(poll=0.001)]),
    Workload("fairness", Postgres, _fairness, [defaults]),
    Workload("enqueue-one", Postgres, _enqueue, _producers),
    Workload("enqueue-50", Postgres, partial(_enqueue, callers=50), [defaults, pgqueuer, graphile, procrastinate]),
    Workload("enqueue-bulk", Postgres, partial(_enqueue, batch=1000), _producers),
    Workload("latency", Postgres, _latency, [defaults, pgqueuer.at(batch=10, slots=None), graphile, procrastinate]),
    Workload("drain", Sqlite, _drain, [defaults.at(40_000), tuned.at(55_000), huey.at(6500)]),
    Workload("insert", Sqlite, _insert, [defaults.at(35_000), tuned.at(45_000), huey.at(3800)]),
]
