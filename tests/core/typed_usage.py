"""An app as a type checker sees it. test_packaging.py checks it with strict mypy; nothing runs it."""

from dataclasses import dataclass
from typing import assert_type

from asyncjobs import Context, Job, JobRecord, Jobs

jobs = Jobs(lease=30)


@dataclass
class Deps:
    sender: str


class Greet(Job, lane=lambda job: job.name, max_attempts=3):
    name: str


@jobs.handler
async def greet(job: Greet, ctx: Context[Deps]) -> str:
    assert_type(ctx.state, Deps)
    assert_type(await ctx.db.execute("DELETE FROM greetings"), int)
    return ctx.state.sender


@jobs.handler
async def without_state(job: Greet, ctx: Context) -> None:
    ctx.enqueue_on_commit(job, delay=1)


async def main(job: Greet, ctx: Context[Deps]) -> None:
    async with jobs.connect(), jobs.worker(state=Deps("us")) as worker:
        assert_type(await jobs.enqueue(job, lane=7), int)
        assert_type(await jobs.enqueue(job, unless_waiting=True), int | None)
        assert_type(await jobs.get(1), JobRecord | None)
        assert_type(await jobs.wait(1), JobRecord)
        assert_type(await greet(job, ctx), str)
        assert_type(worker.healthy, bool)
