"""Nested transactions that are cancelled or undone while other tasks use the outer one."""

import asyncio
import itertools
from contextlib import suppress

from asyncjobs import Context, Job
from tests.faults.app import INSERT_EFFECT, effects
from tests.faults.cancelling import CancelledAt
from tests.support.waiting import soon


class Undo(Exception):
    pass


async def test_a_nested_block_is_undone_whole_after_one_inside_it_was_cancelled(database, jobs):
    async def innermost():
        async with jobs.transaction():
            pass

    for point in itertools.count(1):
        steps = CancelledAt(innermost(), {point})
        with suppress(Exception):  # the outer transaction may refuse to go on, but must not commit what was undone
            async with jobs.transaction() as transaction:
                with suppress(Undo):
                    async with jobs.transaction():
                        await transaction.execute(INSERT_EFFECT, f"cancelled at {point}", "here")
                        await soon(asyncio.wait([asyncio.create_task(steps)]))
                        raise Undo
        if steps.waited < point:
            break

    assert point > 2
    assert await effects(database) == []


class Split(Job, max_attempts=1):
    pass


async def test_a_nested_block_that_is_undone_keeps_what_another_task_buffered_meanwhile(database, jobs):
    entered, buffered = asyncio.Event(), asyncio.Event()

    async def undone(ctx):
        with suppress(Undo):
            async with jobs.transaction():
                entered.set()
                await buffered.wait()
                await ctx.db.execute(INSERT_EFFECT, "undone", "here")
                raise Undo

    async def kept(ctx):
        await entered.wait()
        ctx.db.add(INSERT_EFFECT, "kept", "here")
        buffered.set()

    @jobs.handler
    async def split(job: Split, ctx: Context):
        await ctx.db.begin()
        await asyncio.gather(undone(ctx), kept(ctx))

    async with jobs.worker():
        record = await soon(jobs.wait(await jobs.enqueue(Split())))

    assert (record.state, await effects(database)) == ("completed", ["kept"])
