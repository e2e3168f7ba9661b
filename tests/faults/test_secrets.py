"""No log or error shows a password or a payload, at any level and whatever goes wrong."""

import logging
import traceback
from urllib.parse import urlsplit

import pytest

from asyncjobs import Context, Job
from benchmarks.postgres import HOST, free_port
from tests.faults.app import INSERT_EFFECT
from tests.support.marks import only_postgres
from tests.support.queues import fast_jobs, reaches
from tests.support.waiting import soon

SECRET = "hunter2"


class Card(Job, max_attempts=2):
    number: str
    fault: str = "none"
    pin: int = 0


def shown(error):
    return "".join(traceback.format_exception(error)) + repr(error)


def all_logged(caplog):
    return "\n".join(f"{record.getMessage()} {vars(record)}" for record in caplog.records) + caplog.text


@pytest.fixture(autouse=True)
def _every_level(caplog):
    caplog.set_level(logging.DEBUG)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:{secret}@{closed}/app",
        "postgresql://app@{closed}/app?password={secret}",
        "postgresql://app:{secret}@{closed}/app?sslmode=sometimes",
        "postgresql://app:{secret}@{closed}x/app",
        "postgresql://app:{secret}@{server}/absent",
        "mysql://app:{secret}@{closed}/app",
    ],
)
async def test_a_failed_connection_shows_no_password(postgres_server, caplog, url):
    server = urlsplit(postgres_server).netloc.rpartition("@")[2]
    url = url.format(secret=SECRET, closed=f"{HOST}:{free_port()}", server=server)
    with pytest.raises(Exception) as caught:
        async with fast_jobs().connect(url):
            pass
    assert type(caught.value).__module__.startswith("asyncjobs")
    assert SECRET not in shown(caught.value) + all_logged(caplog)


@only_postgres
async def test_an_outage_is_logged_without_the_password_or_a_payload(database, jobs, proxy, app, caplog):
    here = await app(proxy.url)

    @here.jobs.handler
    async def charge(job: Card, ctx: Context):
        ctx.db.add(INSERT_EFFECT, job.number, "here")

    cuts = [proxy.cut_at("reply", SECRET.encode()), proxy.cut_at("request", b"COMMIT")]
    async with here.working():
        await reaches(jobs, await jobs.enqueue(Card(number=SECRET)), state="completed")
    assert all(cut.done() for cut in cuts)
    assert "could not" in caplog.text
    assert SECRET not in all_logged(caplog)
    assert (urlsplit(database.url).password or SECRET) not in all_logged(caplog)


@pytest.mark.parametrize(
    "fault", ["constraint", "cast", "binding", "row count", "result", "validation", "json", "bytes"]
)
async def test_a_failing_job_is_logged_without_its_payload(database, jobs, caplog, fault):
    @jobs.handler
    async def charge(job: Card, ctx: Context):
        match job.fault:
            case "constraint":
                ctx.db.add(INSERT_EFFECT, job.number, None)
            case "cast":
                await ctx.db.fetchval("SELECT json(CAST($1 AS text)) -> 'key'", job.number)
            case "binding":
                ctx.db.add(INSERT_EFFECT, job, "here")
            case "row count":
                ctx.db.add(INSERT_EFFECT, job.number, "here", expect=2)
            case "result":
                return {job.number: object()}
        return None

    job_id = await jobs.enqueue(Card(number=SECRET, fault=fault))
    not_text = "CAST(x'ff' AS TEXT)" if database.dialect == "sqlite" else "'?'"
    damage = {
        "validation": "replace(replace(payload, '\"pin\"', '\"other\"'), '\"number\"', '\"pin\"')",
        "json": "payload || '}'",
        "bytes": f"payload || {not_text}",
    }
    if fault in damage:
        await database.execute(f"UPDATE {database.table('jobs')} SET payload = {damage[fault]}")
    async with jobs.worker():
        record = await soon(jobs.wait(job_id), timeout=10)
    assert record.error
    assert f"job {job_id}" in caplog.text
    assert SECRET not in all_logged(caplog)


async def test_a_refused_enqueue_shows_no_payload(jobs, caplog):
    for job in (Card(number=SECRET * 2**22), Card.model_construct(number=SECRET, pin=SECRET)):
        with pytest.raises(ValueError) as caught:
            await jobs.enqueue(job)
        assert SECRET not in shown(caught.value) + all_logged(caplog)
