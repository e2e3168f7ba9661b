import asyncio
from datetime import timedelta

import pytest

from asyncjobs import ConfigurationError, Context, Principal, acting_as
from tests.core.kit import Held, Note, Once, Undo, complete, run_all, working, write_note
from tests.features.kit import ACME, GLOBEX, expire
from tests.support.waiting import soon


def debounce(jobs, text, **options):
    return jobs.enqueue(Note(text=text), key="k", replace=True, **options)


async def texts(jobs):
    return [record.payload["text"] for record in await jobs.find()]


async def test_a_key_stands_in_for_the_payload(jobs):
    answers = [await jobs.enqueue(Note(text=text), key=key) for text, key in [("a", 0), ("b", "0"), ("a", 1)]]
    assert ([answer is None for answer in answers], await texts(jobs)) == ([False, True, False], ["a", "a"])


async def test_a_key_belongs_to_its_kind_lane_and_tenant(jobs):
    ids = [await debounce(jobs, "a"), await debounce(jobs, "b", lane="x"), await jobs.enqueue(Once(), key="k")]
    for principal in (ACME, GLOBEX):
        with acting_as(principal):
            ids.append(await debounce(jobs, "c"))
    assert [record.id for record in await jobs.find()] == ids


async def test_the_twin_takes_the_new_payload_due_time_and_principal(jobs):
    seen = []

    @jobs.handler
    async def look(job: Note, ctx: Context):
        seen.append((ctx.id, job.text, ctx.principal))

    with acting_as(ACME):
        first = await debounce(jobs, "old")
        assert await debounce(jobs, "later", delay=timedelta(days=1)) == first
    await run_all(jobs)
    with acting_as(bob := Principal("bob", "acme", {"other"})):
        assert await debounce(jobs, "new") == first
    await run_all(jobs)
    assert seen == [(first, "new", bob)]


async def test_a_batch_debounces_as_separate_calls_would(jobs):
    items = [Note(text="a").using(queue="mail", priority=5), Note(text="b"), Note(text="c")]
    ids = await jobs.enqueue_many(items, key="k", replace=True)
    (record,) = await jobs.find()
    assert (ids, record.payload, record.queue, record.priority) == ([record.id] * 3, {"text": "c"}, "mail", 5)


async def test_a_twin_that_is_brought_forward_starts_without_a_poll(connect, notes):
    jobs = await connect(poll_interval=3600)
    jobs.handler(write_note)
    async with working(jobs):
        for lane in (None, "a"):
            await debounce(jobs, "old", delay=3600, lane=lane)
            await soon(jobs.wait(await debounce(jobs, "new", lane=lane)))
    assert await notes() == ["new", "new"]


async def test_a_twin_that_is_put_off_lets_its_lane_go_on(jobs, notes):
    jobs.handler(write_note)
    await debounce(jobs, "head", lane="a")
    await jobs.enqueue(Note(text="behind"), lane="a")
    await debounce(jobs, "head", lane="a", delay=3600)
    await run_all(jobs)
    assert await notes() == ["behind"]


async def test_a_running_job_is_not_replaced(jobs, gate):
    first = await jobs.enqueue(Held(name="old"), key="k", replace=True)
    async with working(jobs):
        await gate.reached_by("old")
        assert await jobs.enqueue(Held(name="new"), key="k", replace=True) > first
        await gate.reached_by("new")


async def test_a_replacement_rolls_back_with_its_transaction(jobs):
    await debounce(jobs, "kept")
    with pytest.raises(Undo):
        async with jobs.transaction():
            await debounce(jobs, "undone")
            raise Undo
    assert await texts(jobs) == ["kept"]


async def test_a_follow_up_can_debounce(jobs):
    twin = await debounce(jobs, "old", delay=3600)

    async def body(ctx):
        ctx.enqueue_on_commit(Note(text="new"), key="k", replace=True)

    await complete(jobs, body)
    assert [(record.id, record.payload) for record in await jobs.find(kind=Note)] == [(twin, {"text": "new"})]


async def test_a_batch_keeps_its_order_when_a_twin_has_expired(database, jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue(Note(text="stale"), key="k", lane="a", expires=60)
    await expire(database)
    await jobs.enqueue_many([Note(text="first").using(key="k"), Note(text="second")], lane="a")
    await run_all(jobs)
    assert await notes() == ["first", "second"]


@pytest.mark.parametrize("lane", [None, "a"])
async def test_a_debounce_that_races_claims_loses_no_payload(connect, lane):
    jobs, ran, last_given = await connect(), {}, {}

    @jobs.handler
    async def look(job: Note, ctx: Context):
        ran[ctx.id] = job.text

    async def produce(producer, key):
        for n in range(60):
            text = f"{key} {n}"
            last_given[await producer.enqueue(Note(text=text), key=key, replace=True, lane=lane)] = text
            await asyncio.sleep(n % 4 / 1000)

    producers = {key: await connect() for key in "xy"}
    async with working(jobs) as worker:
        await asyncio.gather(*(produce(producer, key) for key, producer in producers.items()))
        await soon(worker.drain())
    assert ran == last_given


async def test_rivals_that_debounce_many_keys_in_opposite_orders_agree_on_the_twins(connect):
    async def debounce_all(jobs, keys):
        for _ in range(10):
            ids = await jobs.enqueue_many([Note(text=str(key)).using(key=key) for key in keys], replace=True)
        return dict(zip(keys, ids, strict=True))

    one, other = await connect(), await connect()
    up, down = await soon(asyncio.gather(debounce_all(one, range(50)), debounce_all(other, range(49, -1, -1))))
    assert (up, await one.count()) == (down, 50)


@pytest.mark.parametrize("options", [{"replace": True}, {"key": ""}, {"key": 1.5}])
async def test_a_missing_or_bad_key_is_refused(jobs, options):
    with pytest.raises(ConfigurationError, match="key"):
        await jobs.enqueue(Once(), **options)
