import json
import re
import signal
import subprocess
import sys

import pytest

from asyncjobs.cli._pages import PAGE_SIZE
from tests.cli.kit import APP, Note, dead, error_line, parsed
from tests.support.marks import only_sqlite

HOSTILE = "[bold red]x[/] [/nope] :smile: \x1b[2J\x07\r\x9b\u202e"


async def test_stats_counts_each_queue(jobs, cli):
    await dead(jobs, "a", queue="mail")
    await jobs.enqueue_many([Note(), Note().using(delay=3600)])
    await jobs.pause("default")
    queues = parsed(await cli("stats", "--json"))
    assert [queues["default"][name] for name in ("waiting", "due", "paused")] == [2, 1, True]
    assert queues["default"]["oldest_due_age"] >= 0
    rows = [line.split() for line in (await cli("stats")).stdout.splitlines()]
    assert rows[1][:4] == ["default", "(paused)", "2", "1"]
    assert rows[2] == ["mail", "0", "0", "0", "0", "0", "1", "-"]


async def test_watching_shows_changes_until_ctrl_c(jobs, database, spawn):
    watcher = spawn("-m", "asyncjobs", "stats", "--watch", "--json", "--interval", "50 MS", "-d", database.url)
    await watcher.says("{}")
    await jobs.enqueue(Note())
    await watcher.says('"waiting": 1')
    watcher.signal(signal.SIGINT)
    assert await watcher.wait() == 0
    assert "Traceback" not in watcher.log


async def test_list_filters_as_people_type(jobs, cli):
    (died,) = await dead(jobs, "it broke")
    laned, plain = await jobs.enqueue_many([Note().using(lane=7, queue="mail"), Note()])
    for filters, ids in {
        (): [plain, laned, died],
        ("--state", " DEAD "): [died],
        ("--kind", "Note ", "--oldest-first"): [laned, plain],
        ("--lane", "7", "--queue", " mail"): [laned],
        ("--state", "Canceled"): [],
    }.items():
        assert [job["id"] for job in parsed(await cli("list", "--json", *filters))] == ids
    assert re.search(rf"{died} +Doomed +dead .* ValueError: it broke", (await cli("list")).stdout)


async def test_list_says_when_there_are_more_and_goes_on_from_there(jobs, cli):
    ids = await jobs.enqueue_many([Note()] * (2 * PAGE_SIZE + 3))
    first = await cli("list", "--json", "--limit", PAGE_SIZE + 1)
    after = re.search(r"--after (\d+)", first.stderr)[1]
    rest = await cli("list", "--json", "--all", "--after", after)
    assert [job["id"] for job in parsed(first) + parsed(rest)] == ids[::-1]
    assert rest.stderr == ""


async def test_show_gives_the_payload_and_each_failure(jobs, cli):
    (id,) = await dead(jobs, "Zoë's order")
    shown = (await cli("show", f" #{id} ")).stdout
    assert all(part in shown for part in (f"Job {id} dead", '"text": "Zoë\'s order"', "Attempt 1 failed", "Traceback"))
    record = parsed(await cli("show", id, "--json"))
    assert (record["payload"], record["errors"][0]["error"]) == ({"text": "Zoë's order"}, "ValueError: Zoë's order")


@pytest.mark.parametrize("id", [99, 10**25])
async def test_showing_a_missing_job_fails(jobs, cli, id):
    assert f"no job {id}" in error_line(await cli("show", id), 1)


async def test_job_text_is_neither_markup_nor_control_characters(jobs, cli):
    (id,) = await dead(jobs, HOSTILE, lane=HOSTILE, queue="[bold red]x[/] [/nope] :smile:")
    for command in (["list"], ["show", id], ["stats"], ["list", "--json"], ["show", id, "--json"]):
        result = await cli(*command)
        assert result.exit_code == 0
        assert "[bold red]x[/] [/nope] :smile:" in result.stdout
        assert result.stdout.replace("\n", "").isprintable()
    assert "\\x1b[2J" in (await cli("list")).stdout
    assert parsed(await cli("show", id, "--json"))["lane"] == HOSTILE


@only_sqlite
@pytest.mark.parametrize("form", [[], ["--json"]])
async def test_a_closed_pipe_is_quiet(jobs, database, form):
    await jobs.enqueue_many([Note()] * 2000, lane="x" * 100)
    command = [sys.executable, "-m", "asyncjobs", "list", "--all", *form, "-d", database.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@only_sqlite
async def test_text_that_the_locale_lacks_is_escaped(jobs, database, spawn):
    id = await jobs.enqueue(Note(text="日本"))
    process = spawn("-m", "asyncjobs", "show", id, "-d", database.url, env={"PYTHONIOENCODING": "latin-1"})
    assert await process.wait() == 0
    assert json.dumps("日本") in process.log


async def test_schedules_lists_and_runs_those_of_an_app(jobs, cli, write_app):
    write_app(APP)
    assert parsed(await cli("schedules", "--json")) == []
    assert re.search(r"nightly +daily at 03:00 +UTC", (await cli("schedules", "--app", "shop")).stdout)
    id = parsed(await cli("schedules", "--app", "shop", "--run", "nightly", "--json"))["id"]
    assert (await jobs.get(id)).kind == "Invoice"
    assert "nightly" in error_line(await cli("schedules", "--app", "shop", "--run", "daily"), 1)
