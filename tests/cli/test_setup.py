import asyncio
import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from benchmarks.postgres import free_port
from tests.cli.kit import APP, Note, error_line, parsed, run
from tests.support.marks import only_postgres, only_sqlite
from tests.support.processes import ROOT

COMMANDS = ["stats", "list", "show 1", "retry 1", "cancel 1", "delete 1", "enqueue X", "pause", "resume", "schedules"]


async def test_migrate_makes_the_queue_usable(cli):
    assert "asyncjobs migrate" in error_line(await cli("stats"), 4)
    assert (await cli("migrate")).stdout.startswith("Migrated")
    assert (await cli("migrate")).stdout == "The queue is up to date.\n"
    assert parsed(await cli("stats", "--json")) == {}


async def test_the_printed_migration_changes_nothing_until_someone_runs_it(cli, database):
    statements = (await cli("migrate", "--sql")).stdout
    assert (await cli("stats")).exit_code == 4
    async with database.connect() as connection:
        await (connection.execute if database.dialect == "postgres" else connection.executescript)(statements)
    assert (await cli("stats")).exit_code == 0
    assert (await cli("migrate", "--sql")).stdout == ""


@pytest.mark.parametrize("command", COMMANDS)
def test_a_mistyped_sqlite_path_makes_no_database(sqlite, command):
    assert "does not exist" in error_line(run(*command.split(), "--database", sqlite.url), 4)
    assert not sqlite.path.exists()


async def test_the_queue_is_named_on_either_side_of_the_command_or_by_the_environment(connect, database):
    await (await connect(schema="other")).enqueue(Note())
    url, elsewhere = database.url, {"ASYNCJOBS_DATABASE": "sqlite:///elsewhere.db", "ASYNCJOBS_SCHEMA": "elsewhere"}
    for arguments, env in [
        (["--database", url, "--schema", "other", "list"], elsewhere),
        (["LIST", f"--database= {url} ", "--schema", " Other"], elsewhere),
        (["--schema", "other", "list", "-d", f'"{url}"'], {}),
        (["list"], {"ASYNCJOBS_DATABASE": url, "ASYNCJOBS_SCHEMA": "other"}),
    ]:
        assert len(parsed(await asyncio.to_thread(run, *arguments, "--json", env=env))) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("stats", "ASYNCJOBS_DATABASE"),
        ("stats -d app.db", "sqlite:///app.db"),
        ("stats -d mysql://localhost/app", "mysql"),
        ("stats --interval soon", "--interval 'soon'"),
        ("stats --schema a-b", "schema"),
        ("show seven", "'seven'"),
        ("list --state ded", "dead"),
        ("list --limit 0", "--limit"),
        ("delete", "say which jobs"),
        ("delete 1 --state dead", "not both"),
        ("retry --state completed", "can be retried"),
        ("schedules --run nightly", "--app"),
        ("worker shop:jobs --shutdown-grace 1,5", "ambiguous"),
        ("lst", "lst"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    assert cause in error_line(run(*arguments.split()), 2)


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        (APP, "shoq:jobs", "no module 'shoq'"),
        (APP, "shop:job", "nothing named 'job'"),
        (APP, "shop:Invoice", "not an instance"),
        (APP, "shop::jobs", "module:name"),
        (APP, "shop -d sqlite:///q.db --concurrency 0", "concurrency"),
        ("\nimport absent_library", "shop", "'absent_library' (.*shop.py:2)"),
        ("def (", "shop", "SyntaxError.*shop.py, line 1"),
        ("import asyncjobs; jobs = asyncjobs.Jobs()", "shop", "no handlers"),
    ],
)
def test_an_app_that_cannot_be_used_gets_one_line(write_app, source, arguments, cause):
    write_app(source)
    line = error_line(run("worker", *arguments.split()), 2)
    assert re.search(cause.replace("(", r"\(").replace(")", r"\)"), line)


@only_sqlite
async def test_the_schema_option_reaches_the_app_unless_it_sets_its_own(connect, cli, write_app):
    other = await connect(schema="other")
    write_app(APP + "pinned = Jobs(schema='mine')")
    restored = {"ASYNCJOBS_SCHEMA": None}
    await cli("enqueue", "Invoice", '{"order_id": 1}', "--app", "shop", "--schema", "other", env=restored)
    assert await other.count() == 1
    assert "'mine'" in error_line(await cli("schedules", "--app", "shop:pinned", "--schema", "other", env=restored), 2)


@pytest.mark.parametrize(
    "arguments",
    ["stats -d URL", "migrate -d URL", "demo -d URL", "URL", "stats URL", "show URL", "worker URL", "list --limit=URL"],
)
def test_no_password_is_shown_wherever_the_url_was_typed(arguments):
    url = f"postgresql://app:hunter2@127.0.0.1:{free_port()}/app"
    line = error_line(run(*arguments.replace("URL", url).split()), 3 if "-d" in arguments else 2)
    assert "hunter2" not in line


@only_postgres
async def test_an_error_from_the_server_gets_one_line_without_the_password(jobs, cli, database):
    await database.execute("ALTER TABLE asyncjobs.history RENAME TO gone")
    line = error_line(await cli("list"), 3)
    assert "history" in line and str(urlsplit(database.url).password) not in line


def test_a_command_loads_only_the_libraries_that_it_needs(sqlite):
    script = "import atexit, sys; from asyncjobs.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    loaded = subprocess.check_output([sys.executable, "-c", script, "migrate", "-d", sqlite.url], text=True).split()
    assert "aiosqlite" in loaded
    assert not {"rich", "asyncpg", "starlette", "uvloop"} & set(loaded)


async def test_the_dashboard_opens_from_the_link_that_it_prints(jobs, database, spawn):
    server = spawn("-m", "asyncjobs", "dashboard", "--port", 0, "-d", database.url)
    await server.says("Ctrl-C")
    async with httpx.AsyncClient(follow_redirects=True, trust_env=False) as client:
        assert (await client.get(re.search(r"http://\S+", server.log)[0])).status_code == 200
    server.signal(signal.SIGINT)
    assert await server.wait() == 0
    assert "Traceback" not in server.log


@only_sqlite
async def test_the_dashboard_says_when_its_port_is_taken(jobs, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in error_line(await cli("dashboard", "--port", taken.getsockname()[1]), 2)


def test_the_dashboard_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert re.search(r"uvicorn.*\[dashboard\]", error_line(run("dashboard"), 1))


def test_the_manuals_example_runs(tmp_path):
    example = re.search(r"```sh\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)[1]
    script = f'asyncjobs() {{ "$0" -m asyncjobs "$@"; }}\n{example}'
    output = subprocess.check_output(["sh", "-ec", script, sys.executable], cwd=tmp_path, text=True)
    assert "Retried 1 job." in output and '"waiting": 1' in output


@pytest.mark.parametrize("path", ["", "absent/app.db"])
def test_a_sqlite_file_that_cannot_be_opened_gets_one_line(tmp_path, path):
    command = [sys.executable, "-m", "asyncjobs", "migrate", "-d", f"sqlite:///{tmp_path / path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1), done.stderr
