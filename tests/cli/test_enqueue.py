from datetime import UTC, datetime

import pytest

from tests.cli.kit import APP, Note, error_line, parsed
from tests.support.marks import only_sqlite
from tests.support.waiting import soon


async def test_a_job_enqueued_without_the_app_reaches_its_handler(jobs, cli):
    @jobs.handler
    async def echo(job: Note, ctx):
        return [job.text, ctx.lane, ctx.queue, ctx.principal.tenant]

    options = ["--lane", "7", "--queue", "mail", "--tenant", "acme", "--json"]
    id = parsed(await cli("enqueue", "Note", '{"text": "Zoë"}', *options))["id"]
    async with jobs.worker():
        assert (await soon(jobs.wait(id))).result == ["Zoë", "7", "mail", "acme"]


async def test_a_payload_from_standard_input_is_kept_exactly(jobs, cli):
    typed = '\ufeff{"_big": 123456789012345678901234567890,\r\n "using": [1.50, null]}\r\n'.encode()
    id = parsed(await cli("enqueue", "Any", "-", "--json", input=typed))["id"]
    assert (await jobs.get(id)).payload == {"_big": 123456789012345678901234567890, "using": [1.5, None]}


async def test_with_the_app_its_class_validates_and_places_the_job(jobs, cli, write_app):
    write_app(APP)
    line = error_line(await cli("enqueue", "Invoice", '{"order": 7}', "--app", "shop:jobs"), 2)
    assert "order_id: Field required" in line
    assert "it has Invoice" in error_line(await cli("enqueue", "Invoic", "--app", "shop:jobs"), 2)
    await cli("enqueue", " invoice", '{"order_id": 7}', "--app", "./shop.py")
    assert [(job.kind, job.queue, job.lane) for job in await jobs.find()] == [("Invoice", "billing", "order:7")]


async def test_the_same_work_is_turned_away(jobs, cli):
    await jobs.enqueue(Note(text="a"), unless_waiting=True)
    assert parsed(await cli("enqueue", "Note", '{"text": "a"}', "--unless-waiting", "--json")) == {"id": None}


@only_sqlite
async def test_due_times_are_read_as_people_type_them(jobs, cli):
    for delay in ("5400", "1h30m", " 1 Hour, 30 MIN ", "1:30:00"):
        job = await jobs.get(parsed(await cli("enqueue", "Note", "--delay", delay, "--json"))["id"])
        assert (job.run_at - job.created_at).total_seconds() == pytest.approx(5400, abs=1)
    for at in ("2100-01-31T09:00Z", " 2100-01-31 09:00:00 utc", "2100-01-31t10:00+01:00", "2100-01-31 10:00 +0100"):
        job = await jobs.get(parsed(await cli("enqueue", "Note", "--at", at, "--json"))["id"])
        assert job.run_at == datetime(2100, 1, 31, 9, tzinfo=UTC)


@only_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{text: 1}"], "not valid JSON"),
        (["[1]"], "JSON object"),
        (['{"price": 1234567890123456.789}'], "rounded"),
        (["--delay", "1:30"], "ambiguous"),
        (["--at", "2100-01-31 09:00"], "no timezone"),
        (["--at", "01/02/2100"], "not a time"),
        (["--priority", "11"], "priority"),
        (["--replace"], "key"),
    ],
)
async def test_bad_input_enqueues_nothing(jobs, cli, arguments, cause):
    assert cause in error_line(await cli("enqueue", "Note", *arguments), 2)
    assert await jobs.count() == 0
