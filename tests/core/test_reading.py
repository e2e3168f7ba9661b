import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from asyncjobs import ConfigurationError, Context, Job, JobNotFound, Retry, UsageError
from tests.core import second_process
from tests.core.kit import Held, Note, complete, finished, run_all, working, write_note
from tests.support.marks import only_sqlite
from tests.support.queues import fast_jobs, reaches
from tests.support.waiting import PATIENCE, soon


async def test_a_record_follows_its_job(jobs, gate):
    job_id = await jobs.enqueue(Held(name="a"), lane="x", queue="mail")
    waiting = await jobs.get(job_id)
    async with working(jobs):
        await gate.reached_by("a")
        running = await jobs.get(job_id)
        gate.open("a")
        [completed] = await finished(jobs, job_id)

    records = (waiting, running, completed)
    assert [(str(record.state), record.attempts) for record in records] == [
        ("waiting", 0),
        ("running", 1),
        ("completed", 1),
    ]
    for record in records:
        assert (record.id, record.kind, record.payload) == (job_id, "Held", {"name": "a"})
        assert (record.queue, record.lane, record.created_at) == ("mail", "x", waiting.created_at)
        assert (record.error, record.result, record.progress, record.user_id, record.tenant) == (None,) * 5
    assert (waiting.started_at, waiting.finished_at, running.finished_at) == (None, None, None)
    assert completed.created_at <= completed.started_at == running.started_at <= completed.finished_at
    assert abs(completed.finished_at - datetime.now(UTC)) < timedelta(minutes=10)
    assert completed == await jobs.get(job_id)


@pytest.mark.parametrize("job_id", [1, 0, -1, 2**70])
async def test_an_unknown_id_has_no_record(jobs, job_id):
    assert await jobs.get(job_id) is None


async def test_find_and_count_take_the_same_filters(jobs, notes):
    jobs.handler(write_note)
    note = Note(text="a")
    done, unknown, delayed, mail = await jobs.enqueue_many(
        [note.using(lane=7), Held(name="a").using(queue="mail"), note.using(lane=7, delay=60), note.using(queue="mail")]
    )
    await run_all(jobs)
    for filters, ids in [
        ({}, [done, unknown, delayed, mail]),
        ({"state": "completed"}, [done, mail]),
        ({"state": "waiting"}, [unknown, delayed]),
        ({"state": "running"}, []),
        ({"state": "dead"}, []),
        ({"kind": "Note"}, [done, delayed, mail]),
        ({"lane": 7}, [done, delayed]),
        ({"queue": "mail"}, [unknown, mail]),
        ({"queue": "default"}, [done, delayed]),
        ({"tenant": "acme"}, []),
        ({"kind": "Note", "lane": "7", "state": "waiting"}, [delayed]),
        ({"kind": "N%"}, []),
    ]:
        assert [record.id for record in await jobs.find(**filters)] == ids, filters
        assert await jobs.count(**filters) == len(ids), filters


async def test_find_pages_by_id_across_waiting_and_finished_jobs(jobs, notes):
    jobs.handler(write_note)
    ids = await jobs.enqueue_many([Note(text="a"), Held(name="no handler")] * 60)
    await run_all(jobs)
    first = await jobs.find()
    second = await jobs.find(after=first[-1].id, limit=15)
    third = await jobs.find(after=second[-1].id)
    assert [[record.id for record in page] for page in (first, second, third)] == [ids[:100], ids[100:115], ids[115:]]


async def test_find_pages_from_the_newest_too(jobs, notes):
    jobs.handler(write_note)
    ids = await jobs.enqueue_many([Note(text="a"), Held(name="no handler")] * 3)
    await run_all(jobs)
    first = await jobs.find(newest_first=True, limit=4)
    second = await jobs.find(newest_first=True, after=first[-1].id)
    assert [record.id for record in first + second] == ids[::-1]


async def test_a_brief_find_leaves_out_only_large_payloads_and_results(jobs):
    @jobs.handler
    async def echo(job: Note):
        return job.text

    small, large = Note(text="a" * 4000), Note(text="a" * 5000)
    await jobs.enqueue_many([small, large, small.using(delay=60), large.using(delay=60)])
    await run_all(jobs)
    whole = await jobs.find()
    assert [(len(record.payload["text"]), len(record.result or "")) for record in whole] == [
        (4000, 4000),
        (5000, 5000),
        (4000, 0),
        (5000, 0),
    ]
    assert await jobs.find(brief=True) == [
        whole[0],
        replace(whole[1], payload={}, result=None),
        whole[2],
        replace(whole[3], payload={}),
    ]


@pytest.mark.parametrize("state", ["dead", "waiting"])
async def test_a_brief_find_keeps_the_latest_errors(jobs, state):
    class Verbose(Job, max_attempts=8 if state == "dead" else 9):
        pass

    @jobs.handler
    async def fail(job: Verbose, ctx: Context):
        raise Retry(0 if ctx.attempt < 8 else 60, f"attempt {ctx.attempt}: " + "a" * 2000)

    job_id = await jobs.enqueue(Verbose())
    async with working(jobs):
        whole = await reaches(jobs, job_id, state=state, attempts=8)
    [brief] = await jobs.find(brief=True)
    assert 0 < len(brief.errors) < len(whole.errors) == 8
    assert brief == replace(whole, errors=whole.errors[-len(brief.errors) :])


async def test_a_job_is_seen_exactly_once_while_it_moves_to_history(jobs, notes):
    jobs.handler(write_note)
    ids = await jobs.enqueue_many([Note(text="a")] * 100)
    async with working(jobs, concurrency=2):
        while await jobs.count(state="completed") < 100:
            assert await jobs.count() == 100
            assert [record.id for record in await jobs.find()] == ids


@pytest.mark.parametrize(("name", "value"), [("state", "finished"), ("limit", -1)])
async def test_a_bad_filter_is_refused_by_name(jobs, name, value):
    with pytest.raises(ConfigurationError, match=name):
        await jobs.find(**{name: value})


async def test_wait_returns_a_job_that_another_process_ran_without_a_poll(database, connect, notes, spawn):
    jobs = await connect(poll_interval=3600)
    waiting = asyncio.create_task(jobs.wait(await jobs.enqueue(Note(text="a"))))
    second_process.start(spawn, second_process.worker, database)
    assert (await soon(waiting)).state == "completed"
    assert await notes() == ["a"]


async def test_a_wait_that_times_out_leaves_the_job_and_other_waiters_alone(jobs, gate):
    job_id = await jobs.enqueue(Held(name="a"))
    async with working(jobs):
        patient = asyncio.create_task(jobs.wait(job_id))
        await gate.reached_by("a")
        with pytest.raises(TimeoutError):
            await jobs.wait(job_id, timeout=timedelta(milliseconds=50))
        gate.open("a")
        assert (await soon(patient)).state == "completed"
    assert (await jobs.wait(job_id, timeout=0)).attempts == 1


async def test_waiting_for_a_missing_job_raises(jobs):
    with pytest.raises(JobNotFound, match="12345"):
        await jobs.wait(12345, timeout=PATIENCE)


async def test_waiting_for_a_job_that_is_then_deleted_raises(jobs):
    job_id = await jobs.enqueue(Note(text="a"))
    waiting = asyncio.create_task(jobs.wait(job_id, timeout=PATIENCE))
    await jobs.get(job_id)
    await jobs.delete(job_id)
    with pytest.raises(JobNotFound):
        await waiting


async def test_waiting_for_an_uncommitted_job_raises(database, jobs):
    async with jobs.transaction():
        with pytest.raises(UsageError, match="commit"):
            await jobs.wait(await jobs.enqueue(Note(text="a")), timeout=PATIENCE)
    async with database.transaction() as connection:
        with pytest.raises(JobNotFound):
            await jobs.wait(await jobs.enqueue(Note(text="b"), connection=connection), timeout=PATIENCE)


async def test_a_handler_cannot_wait_for_itself_or_behind_itself_but_may_for_another_lane(jobs, notes):
    jobs.handler(write_note)

    async def body(ctx):
        with pytest.raises(UsageError):
            await jobs.wait(ctx.id, timeout=PATIENCE)
        with pytest.raises(UsageError, match="lane"):
            await jobs.wait(await jobs.enqueue(Note(text="behind"), lane="x"), timeout=PATIENCE)
        assert (await jobs.wait(await jobs.enqueue(Note(text="beside"), lane="y"))).state == "completed"

    await complete(jobs, body, lane="x")


@pytest.mark.parametrize("result", [0, False, "", "nul \0", 2**80, {"rows": [1, None, 2.5]}], ids=repr)
async def test_the_result_is_what_the_handler_returned(jobs, result):
    async def body(ctx):
        return result

    record = await complete(jobs, body)
    assert (record.result, type(record.result)) == (result, type(result))


def circular():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize("make", [object, circular, lambda: "x" * 2**25], ids=["object", "circular", "huge"])
async def test_a_result_that_cannot_be_stored_is_noted_and_the_job_still_completes(jobs, notes, make):
    async def body(ctx):
        ctx.db.add("INSERT INTO notes (text) VALUES ('a')")
        return make()

    record = await complete(jobs, body)
    assert (record.result, await notes()) == (None, ["a"])
    assert "result" in record.error


async def test_a_wait_ends_when_the_queue_closes(database):
    jobs = fast_jobs()
    async with jobs.connect(database.url):
        waiting = asyncio.create_task(jobs.wait(await jobs.enqueue(Note(text="a"))))
        await jobs.count()
    with pytest.raises(UsageError):
        await soon(waiting)


@only_sqlite
async def test_waiting_while_holding_sqlites_write_lock_raises(jobs):
    job_id = await jobs.enqueue(Note(text="a"))
    async with jobs.transaction():
        with pytest.raises(UsageError, match=r"transaction|lock"):
            await jobs.wait(job_id, timeout=PATIENCE)
