"""The batched paths fall back to slower ones without a word, so only the statements that ran show that they work."""

import asyncio

import pytest

from asyncjobs import Context, Job
from tests.core.kit import Note, run_all, statements_of, working
from tests.support.logs import logged
from tests.support.waiting import eventually


class Tick(Job):
    pass


async def tick(job: Tick):
    pass


@pytest.mark.parametrize(("lane", "statement"), [(None, "enqueue.alike"), ("x", "enqueue.any")])
async def test_concurrent_enqueues_share_a_statement(jobs, monkeypatch, lane, statement):
    names = statements_of(jobs, monkeypatch)
    await asyncio.gather(*(jobs.enqueue(Note(text=str(n)), lane=lane) for n in range(50)))
    # The first caller does not wait for company.
    assert [name for name in names if name.startswith("enqueue.")] == [statement] * 2
    assert await jobs.count() == 50


async def test_a_backlog_at_default_slots_is_completed_and_claimed_in_one_statement(jobs, monkeypatch):
    jobs.handler(tick)
    await jobs.enqueue_many([Tick()] * 500)
    names = statements_of(jobs, monkeypatch)
    await run_all(jobs)
    assert [name for name in names if name in ("relay", "complete")] == ["relay"] * 5
    assert [(record.state, record.attempts) for record in await jobs.find(limit=501)] == [("completed", 1)] * 500


async def test_a_lanes_next_job_is_claimed_by_the_statement_that_completes_the_last(jobs, monkeypatch):
    started = []

    @jobs.handler
    async def note(job: Note, ctx: Context):
        started.append(ctx.id)

    ids = await jobs.enqueue_many([Note(text="a")] * 10, lane="x")
    names = statements_of(jobs, monkeypatch)
    async with working(jobs, lane_concurrency=1):
        await eventually(lambda: started == ids)
    first_relay = names.index("relay")
    assert [name for name in names[first_relay:] if name in ("relay", "complete", "claim")][:9] == ["relay"] * 9


async def test_completing_beside_a_claim_is_fenced_too(database, jobs, monkeypatch, caplog):
    ids = await jobs.enqueue_many([Tick()] * 8)
    stale, together = ids[1], asyncio.Barrier(4)

    @jobs.handler
    async def overtaken(job: Tick, ctx: Context):
        if ctx.id == stale:
            await database.execute(f"UPDATE {database.table('jobs')} SET token = -1 WHERE id = $1", stale)
        await together.wait()

    async def others_completed():
        return await jobs.count(state="completed") == 7

    names = statements_of(jobs, monkeypatch)
    async with working(jobs, concurrency=4):
        await eventually(others_completed)
        await eventually(lambda: logged(caplog, f"job {stale} ", "lease"))
    assert next(name for name in names if name in ("relay", "complete")) == "relay"
    assert [record.id for record in await jobs.find(state="running")] == [stale]
