import asyncio

import pytest

from asyncjobs import CancelJob, Context, Job
from tests.core.kit import (
    INSERT_NOTE,
    Held,
    Note,
    Undo,
    attempt,
    finished,
    lose_lease,
    run,
    run_all,
    working,
    write_note,
)
from tests.support.logs import logged
from tests.support.queues import reaches


async def always_fail(job: Note, ctx: Context):
    raise ValueError(f"failure {ctx.attempt}")


def backoff(record):
    return (record.run_at - record.errors[-1].at).total_seconds()


async def test_attempts_count_starts(jobs, gate):
    job_id = await jobs.enqueue(Held(name="a"))
    assert (await jobs.get(job_id)).attempts == 0
    async with working(jobs):
        await gate.reached_by("a")
        assert (await jobs.get(job_id)).attempts == 1


async def test_the_delay_doubles_up_to_the_cap(connect):
    jobs = await connect(base_retry_delay=100, max_retry_delay=1000)
    jobs.handler(always_fail)
    job_id = await jobs.enqueue(Note(text="a"))
    async with working(jobs) as worker:
        for attempts, delay in enumerate([100, 200, 400, 800, 1000, 1000], start=1):
            await worker.drain()
            record = await jobs.get(job_id)
            assert (record.state, record.attempts) == ("waiting", attempts)
            assert f"failure {attempts}" in record.error
            assert delay - 0.01 <= backoff(record) <= delay * 1.1 + 0.01
            await jobs.retry(job_id)


async def test_jitter_spreads_jobs_that_failed_together_by_at_most_a_tenth(connect):
    jobs = await connect(base_retry_delay=1000, max_retry_delay=3600)
    jobs.handler(always_fail)
    await jobs.enqueue_many([Note(text="a")] * 50)
    await run_all(jobs)
    delays = [backoff(record) for record in await jobs.find()]
    assert 999.99 <= min(delays) < max(delays) - 20
    assert max(delays) <= 1100.01


async def test_a_retry_starts_at_its_time_without_a_poll(connect):
    jobs = await connect(poll_interval=3600, max_attempts=3)
    jobs.handler(always_fail)
    async with working(jobs):
        await reaches(jobs, await jobs.enqueue(Note(text="a")), state="dead", attempts=3)


async def test_after_max_attempts_a_job_is_dead_with_every_error(connect, caplog):
    jobs = await connect(max_attempts=3)
    jobs.handler(always_fail)
    record = await run(jobs, Note(text="a"))
    assert (record.state, record.attempts) == ("dead", 3)
    assert "ValueError: failure 3" in record.error
    assert [error.attempt for error in record.errors] == [1, 2, 3]
    assert all(f"failure {error.attempt}" in error.error for error in record.errors)
    times = [record.created_at, *(error.at for error in record.errors)]
    assert times == sorted(times)
    assert len(logged(caplog, "Note", record.id)) >= 3


async def test_a_types_max_attempts_wins_over_the_setting(connect):
    jobs = await connect(max_attempts=1)

    class Persistent(Job, max_attempts=3):
        pass

    @jobs.handler
    async def fail(job: Persistent):
        raise Undo

    assert (await run(jobs, Persistent())).attempts == 3


async def test_a_job_that_succeeds_in_the_end_keeps_its_earlier_errors(jobs):
    @jobs.handler
    async def flaky(job: Note, ctx: Context):
        if ctx.attempt == 1:
            raise Undo("first")

    record = await run(jobs, Note(text="a"))
    assert (record.state, record.attempts, record.error) == ("completed", 2, None)
    assert ["first" in error.error for error in record.errors] == [True]


@pytest.mark.parametrize(("attempts", "state"), [(1, "completed"), (2, "dead")])
async def test_a_dead_workers_job_returns_unless_that_was_its_last_attempt(database, connect, notes, attempts, state):
    jobs = await connect(lease=2, max_attempts=2)
    jobs.handler(write_note)
    job_id = await jobs.enqueue(Note(text="a"))
    await database.execute(f"UPDATE {database.table('jobs')} SET attempts = $1", attempts)
    await lose_lease(database, job_id)
    async with working(jobs):
        [record] = await finished(jobs, job_id)
    assert (record.state, record.attempts) == (state, 2)
    assert "lease" in record.errors[-1].error


class NotAnException(BaseException):
    pass


@pytest.mark.parametrize(
    "error",
    [
        SystemExit(3),
        KeyboardInterrupt(),
        asyncio.CancelledError(),
        GeneratorExit(),
        NotAnException(),
        StopIteration(),
        TimeoutError(),
        BaseExceptionGroup("several", [SystemExit(), ValueError()]),
    ],
    ids=lambda error: type(error).__name__,
)
async def test_whatever_a_handler_raises_fails_that_attempt_and_the_worker_goes_on(jobs, notes, error):
    @jobs.handler
    async def throw(job: Note, ctx: Context):
        ctx.db.add(INSERT_NOTE, f"attempt {ctx.attempt}")
        if ctx.attempt == 1:
            raise error

    record = await run(jobs, Note(text="a"))
    assert await notes() == ["attempt 2"]
    assert type(error).__name__ in record.errors[0].error


async def test_a_handler_that_cancels_its_own_task_fails_that_attempt(jobs):
    async def body(ctx):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    assert (await attempt(jobs, body)).state == "dead"


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")


@pytest.mark.parametrize(
    ("error", "readable"),
    [
        pytest.param(ValueError("before \0 after"), "after", id="nul"),
        pytest.param(ValueError("before \ud800 after"), "after", id="surrogate"),
        pytest.param(ValueError("line\n1.5 {}\r\u2028after"), "after", id="line breaks"),
        pytest.param(ValueError("start" + "x" * 5_000_000), "start", id="huge"),
        pytest.param(Unprintable(), "Unprintable", id="unprintable"),
    ],
)
async def test_an_error_text_that_cannot_be_stored_is_recorded_bounded_and_readable(connect, caplog, error, readable):
    jobs = await connect(max_attempts=2)

    @jobs.handler
    async def throw(job: Note):
        raise error

    with caplog.at_level("CRITICAL", "asyncjobs"):
        record = await run(jobs, Note(text="a"))
    assert (record.state, len(record.errors)) == ("dead", 2)
    for text in (record.error, *(failure.error for failure in record.errors)):
        assert readable in text
        assert len(text.encode()) < 100_000


async def test_a_cancel_message_that_cannot_be_stored_is_recorded_bounded_and_readable(jobs):
    async def body(ctx):
        raise CancelJob("gone \0 \ud800 " + "x" * 1_000_000)

    record = await attempt(jobs, body)
    assert (record.state, record.error[:4]) == ("cancelled", "gone")
    assert len(record.error.encode()) < 100_000
