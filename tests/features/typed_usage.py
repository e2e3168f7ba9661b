"""Schedules, principals, job control and the test kit, as a type checker sees them. Nothing runs this file.

Strict mypy reports an ignore that is not needed, so each of those marks a mistake that must be caught.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, assert_type

import asyncjobs
from asyncjobs import CallNext, Context, Job, JobRecord, Jobs, Principal, QueueStats, acting_as, daily, every


@dataclass
class Deps:
    index: str


class Reindex(Job, queue="search", priority=1, timeout=timedelta(minutes=1), expires=3600, hold_lane=True):
    page: int


async def load_rights(principal: Principal) -> set[str] | None:
    return None if principal.user_id is None else {"read"}


jobs = Jobs(load_rights=load_rights, session_settings=lambda principal: {"app.tenant": principal.tenant})
jobs.schedule(Reindex(page=1), every(hours=1), immediately=True, unless_waiting=True)
jobs.schedule(lambda: Reindex(page=2), daily("03:00"), name="nightly", timezone="Europe/Budapest")
jobs.schedule(Reindex(page=1), "03:00")  # type: ignore[arg-type]


@jobs.middleware
async def around(job: Job, ctx: Context, call_next: CallNext) -> Any:
    return await call_next()


@jobs.on_dead
async def mourn(job: Reindex, ctx: Context[Deps]) -> None:
    assert_type(ctx.state, Deps)
    assert_type(ctx.principal, Principal | None)
    ctx.report(1, 2, ctx.state.missing)  # type: ignore[attr-defined]


async def main(job: Reindex) -> None:
    async with asyncjobs.testing.fake(jobs, state=Deps("pages")) as queue:
        with acting_as(Principal(user_id=7, tenant="acme", rights={"read"})):
            assert_type(await jobs.enqueue(job, queue="slow", priority=-1, expires=60), int)
        assert_type(await jobs.enqueue(job, key=7), int | None)
        assert_type(await jobs.enqueue(job, key=7, replace=True, delay=5), int)
        assert_type(await jobs.enqueue_many([job]), list[int])
        assert_type(await jobs.enqueue_many([job.using(key=7)]), list[int | None])
        await jobs.enqueue(job, priority="high")  # type: ignore[call-overload]
        await jobs.enqueue(Reindex(page="one"))  # type: ignore[arg-type]
        assert_type(await jobs.find(state="dead", kind=Reindex), list[JobRecord])
        assert_type(await jobs.stats(), dict[str, QueueStats])
        assert_type(await queue.enqueued(Reindex), list[Reindex])
        assert_type(await queue.enqueued(), list[Job])
