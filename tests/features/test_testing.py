import asyncio
import tempfile
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from asyncjobs import CancelJob, Context, Job, Jobs, Retry, Snooze, UsageError, acting_as, every
from asyncjobs.testing import fake
from tests.core.kit import INSERT_NOTE, Note, Once, Undo, write_note
from tests.features.kit import ACME, Doomed, fail
from tests.support.waiting import never, soon


@pytest.fixture
def app():
    return Jobs()


@pytest.fixture(params=[None, "postgres", "sqlite"])
async def queue(request, app):
    url = request.param and request.getfixturevalue(request.param).url
    async with fake(app, database=url, state="deps") as queue:
        yield queue


@pytest.fixture
def ran(app):
    """The texts of the notes that have run."""
    ran = []

    @app.handler
    async def remember(job: Note):
        ran.append(job.text)

    return ran


async def test_enqueued_gives_the_waiting_jobs_and_records_their_places(app, queue, ran):
    await app.enqueue(Note(text="b"), lane=7, delay=timedelta(days=1))
    await app.enqueue_many([Note(text="a"), Note(text="a"), Once()], unless_waiting=True)
    with pytest.raises(Undo):
        async with app.transaction():
            await app.enqueue(Note(text="rolled back"))
            raise Undo
    assert (await queue.enqueued(Note), await queue.enqueued(Doomed)) == ([Note(text="b"), Note(text="a")], [])
    record, _ = await queue.records(Note)
    assert (record.lane, ran) == ("7", [])
    assert record.run_at > datetime.now(UTC) + timedelta(hours=23)


async def test_run_includes_follow_ups_and_ignores_delays_but_keeps_their_order(app, queue, ran):
    @app.handler
    async def parent(job: Once, ctx: Context):
        ctx.enqueue_on_commit(Note(text=f"{ctx.state} {ctx.principal.user_id}"), delay=3600)

    await app.enqueue_many([Note(text="last").using(delay=7200), Note(text="first")], lane="a")
    with acting_as(ACME):
        job_id = await app.enqueue(Once())
    assert await queue.run() == 4
    assert (ran, await queue.enqueued()) == (["first", "deps ann", "last"], [])
    assert (await soon(app.wait(job_id))).state == "completed"


async def test_run_raises_what_the_handler_raised_and_can_go_on(app, queue, ran):
    app.handler(fail)

    @app.on_dead
    async def mourn(job: Doomed):
        ran.append("hook")

    await app.enqueue_many([Doomed(), Note(text="next")])
    with pytest.raises(ValueError, match="no luck"):
        await queue.run()
    assert (await queue.run(), ran) == (2, ["next", "hook"])


async def test_run_raises_what_failed_the_commit(app, queue):
    app.handler(write_note)
    await app.enqueue(Note(text="a"))
    with pytest.raises(Exception, match="notes"):
        await soon(queue.run())


async def test_verdicts_are_outcomes_and_not_errors(app, queue):
    verdicts = [CancelJob("enough"), Retry(3600), Snooze(3600)]

    @app.handler
    async def decide(job: Note):
        raise verdicts.pop()

    job_id = await app.enqueue(Note(text="a"))
    assert await queue.run() == 3
    assert (await app.get(job_id)).error == "enough"


async def test_a_timeout_is_raised(app, queue):
    class Slow(Job, timeout=0.01):
        pass

    @app.handler
    async def slow(job: Slow):
        await asyncio.Event().wait()

    await app.enqueue(Slow())
    with pytest.raises(TimeoutError, match="timeout of"):
        await soon(queue.run())


async def test_run_stops_a_chain_that_never_ends(app, queue):
    @app.handler
    async def again(job: Once, ctx: Context):
        ctx.enqueue_on_commit(job)

    await app.enqueue(Once())
    with pytest.raises(UsageError, match="max_jobs=5"):
        await queue.run(max_jobs=5)
    assert await app.count(state="completed") == 5


async def test_run_names_a_job_that_has_no_handler(app, queue):
    await app.enqueue(Once())
    with pytest.raises(UsageError, match=r"Once.*no handler"):
        await soon(queue.run())


async def test_run_leaves_paused_jobs_and_cancels_expired_ones(app, queue, ran):
    await app.pause("mail")
    await app.enqueue_many([Note(text="paused").using(queue="mail"), Note(text="behind")], lane="a")
    await app.enqueue(Note(text="expired"), expires=0)
    assert (await soon(queue.run()), ran, await app.count(state="cancelled")) == (0, [], 1)


async def test_a_handler_that_waits_for_another_job_does_not_hang_the_test(app, queue, ran):
    @app.handler
    async def parent(job: Once):
        await app.wait(await app.enqueue(Note(text="child")))

    await app.enqueue(Once())
    with pytest.raises(UsageError, match="one at a time"):
        await soon(queue.run(), timeout=5)


async def test_a_fastapi_lifespan_runs_without_its_database_worker_or_schedules(app, ran, tmp_path):
    app.schedule(Note(text="tick"), every(seconds=0.01), immediately=True)

    @asynccontextmanager
    async def lifespan(api):
        async with app.connect(f"sqlite:///{tmp_path}/real.db"), app.worker() as worker:
            api.state.worker = worker
            yield

    api = FastAPI(lifespan=lifespan)

    @api.post("/notes")
    async def add_note(text: str):
        await app.enqueue(Note(text=text))
        return api.state.worker.healthy

    client = httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://test")
    async with fake(app) as queue:
        async with api.router.lifespan_context(api), client:
            assert (await client.post("/notes?text=a")).json() is True
            await never(lambda: ran, during=0.1)
        assert await queue.enqueued() == [Note(text="a")]
        await queue.run()
    assert (ran, list(tmp_path.iterdir())) == (["a"], [])


async def test_the_throwaway_file_serves_one_call_at_a_time_from_a_test_clients_thread(app, ran):
    @asynccontextmanager
    async def lifespan(api):
        async with app.connect(), app.worker():
            yield

    api = FastAPI(lifespan=lifespan)

    @api.post("/notes")
    async def add_note(text: str):
        return await app.enqueue(Note(text=text))

    async with fake(app) as queue:
        with TestClient(api) as client:
            assert [client.post(f"/notes?text={text}").json() for text in "ab"] == [1, 2]
        await soon(queue.run())
    assert ran == ["a", "b"]


async def test_each_fake_starts_empty_and_leaves_no_file_or_task(app, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    app.handler(fail)
    tasks = asyncio.all_tasks()
    for _ in range(2):
        with pytest.raises(ValueError, match="no luck"):
            async with fake(app) as queue:
                assert await app.count() == 0
                await app.enqueue(Doomed())
                await queue.run()
    assert (list(tmp_path.iterdir()), asyncio.all_tasks()) == ([], tasks)
    with pytest.raises(UsageError, match="not connected"):
        await app.count()


async def test_in_a_database_it_reaches_the_apps_tables_and_touches_no_real_job(database, jobs, notes):
    jobs.handler(write_note)
    await jobs.enqueue(Note(text="real"), unless_waiting=True)
    real = await jobs.find()
    names = "SELECT name FROM sqlite_master"
    if database.dialect == "postgres":
        names = "SELECT nspname FROM pg_namespace UNION ALL SELECT relname FROM pg_class"
    before = sorted(await database.column(names))

    async with fake(jobs, database=database.url) as queue:
        assert await queue.enqueued() == []
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, "request")
        async with database.transaction() as connection:
            await jobs.enqueue(Note(text="fake"), connection=connection)
        await queue.run()
    assert (await notes(), await jobs.find()) == (["request", "fake"], real)
    assert sorted(await database.column(names)) == before
