"""Enqueueing from a handler."""

import asyncio

import pytest

from asyncjobs import AsyncJobsError
from tests.core.kit import INSERT_NOTE, Note, Undo, attempt, complete, enqueue_when, run, texts
from tests.support.waiting import soon


async def test_a_follow_up_is_enqueued_once_with_the_completion(jobs):
    @jobs.handler
    async def lead(job: Note, ctx):
        ctx.enqueue_on_commit(Note(text=f"after attempt {ctx.attempt}"), delay=3600, lane="x")
        assert await jobs.count() == 1
        if ctx.attempt == 1:
            raise ValueError("once")

    assert (await run(jobs, Note(text="lead"))).attempts == 2
    follow_ups = await jobs.find(state="waiting")
    assert [(record.payload["text"], record.lane) for record in follow_ups] == [("after attempt 2", "x")]


async def test_a_follow_up_is_dropped_when_the_flush_fails(jobs):
    async def body(ctx):
        ctx.enqueue_on_commit(Note(text="a"))
        ctx.db.add("INSERT INTO missing VALUES (1)")

    assert (await attempt(jobs, body)).state == "dead"
    assert await texts(jobs) == []


async def test_a_follow_up_is_not_released_by_save(jobs):
    async def body(ctx):
        ctx.enqueue_on_commit(Note(text="a"))
        await ctx.db.save()
        raise Undo

    assert "Undo" in (await attempt(jobs, body)).error
    assert await texts(jobs) == []


async def test_a_bad_follow_up_is_refused_at_the_call(jobs):
    async def body(ctx):
        with pytest.raises(AsyncJobsError, match="lane"):
            ctx.enqueue_on_commit(Note(text="a"), lane="x" * 257)

    await complete(jobs, body)
    assert await texts(jobs) == []


async def test_enqueue_in_a_handler_writes_at_once_until_the_jobs_transaction_opens(jobs):
    async def body(ctx):
        await jobs.enqueue(Note(text="outside"))
        await ctx.db.begin()
        await jobs.enqueue(Note(text="inside"))
        raise Undo

    assert "Undo" in (await attempt(jobs, body)).error
    assert await texts(jobs) == ["outside"]


async def test_enqueues_in_the_jobs_transaction_commit_with_it(jobs):
    async def body(ctx):
        await ctx.db.begin()
        await jobs.enqueue(Note(text="awaited"))
        ctx.enqueue_on_commit(Note(text="on commit"))

    await complete(jobs, body)
    assert await texts(jobs) == ["awaited", "on commit"]


async def test_a_transaction_inside_the_jobs_transaction_is_a_savepoint(jobs, notes):
    async def body(ctx):
        await ctx.db.execute(INSERT_NOTE, "outer")
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, "inner")
        raise Undo

    assert "Undo" in (await attempt(jobs, body)).error
    assert await notes() == []


async def test_a_task_that_a_handler_left_behind_can_still_enqueue(jobs):
    ended, left = asyncio.Event(), []

    async def body(ctx):
        await ctx.db.begin()
        left.append(asyncio.create_task(enqueue_when(ended, jobs)))

    await complete(jobs, body)
    ended.set()
    await soon(left[0])
    assert await texts(jobs) == ["late"]
