"""Each command, at a tiny size, on a database that holds an application's own jobs."""

import json
import signal

import pytest
from click.testing import CliRunner

from asyncjobs import Job
from benchmarks.__main__ import main
from tests.support.waiting import eventually


class Work(Job):
    """Of the very kind that the benchmarks' workers handle."""

    n: int


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture
def contents(database):
    async def contents():
        if database.dialect == "sqlite":
            beside = [path.name for path in database.path.parent.iterdir() if not path.name.startswith("test.db")]
            return beside, await database.column("SELECT name FROM sqlite_master ORDER BY 1")
        return await database.column(
            "SELECT nspname FROM pg_namespace UNION SELECT relname FROM pg_class UNION SELECT proname FROM pg_proc "
            "ORDER BY 1"
        )

    return contents


@pytest.fixture
async def run(database, jobs, spawn, folder, contents):
    """`await run("command --option")` returns its tables, having seen that it left the database as it was."""

    async def run(line):
        own = await jobs.enqueue(Work(n=0))
        before = await contents()
        output = ["--json", folder / "results.json", "--database", database.url, "--seconds", 0.02]
        process = spawn("-m", "benchmarks", *line.split(), *output)
        assert await process.wait(timeout=100) == 0
        assert await contents() == before
        assert [(record.id, record.attempts) for record in await jobs.find()] == [(own, 0)]
        tables = json.loads((folder / "results.json").read_text())["tables"]
        assert all(table["title"] in " ".join(process.log.split()) for table in tables)
        return tables

    return run


async def test_claim_reports_each_shape(run):
    (table,) = await run("claim --workload Contend,open-transaction --workers 2 --slots 10")
    shapes = [(row["workload"], row["workers"], row["slots"]) for row in table["rows"]]
    assert shapes == [("contend", 2, 10), ("open-transaction", 2, 10)]
    assert all(row["jobs/s"] > 0 for row in table["rows"])


async def test_fairness_reports_waits_of_quiet_lanes(run):
    (table,) = await run("fairness --scenario zipf --workers 2 --lanes 5")
    assert [row["scenario"] for row in table["rows"]] == ["zipf"]
    assert all(0 < row["quiet p50 ms"] <= row["quiet worst ms"] for row in table["rows"])


async def test_poll_interval_recommends_a_line_to_paste(run):
    (table,) = await run("poll-interval --intervals 50ms --workers 1 --p99 1min")
    assert [row["wake-ups"] for row in table["rows"]] == ["on", "off"]
    assert [note.strip() for note in table["notes"][1::2]] == ["jobs = Jobs(poll_interval=0.05)"] * 2


async def test_peers_runs_our_side_without_installing_anything(run, database):
    repeats, workloads = {"postgres": (1, 2), "sqlite": (2, 1)}[database.dialect]
    tables = await run(f"peers --contender asyncjobs --workload insert,hot-lane --repeats {repeats}")
    rows = [row for table in tables for row in table["rows"]]
    assert [row["contender"] for row in rows] == ["asyncjobs"] * workloads
    assert rows[0]["jobs/s"] > 0
    if repeats > 1:
        assert rows[0]["least jobs/s"] < rows[0]["jobs/s"] < rows[0]["most jobs/s"]


async def test_scale_measures_every_part(run):
    claims, memory, idle, loop, reads = await run("scale --rows 1000")
    assert len(claims["rows"]) == 12
    assert [row["backlog"] for row in memory["rows"]] == [10, 1000]
    assert [row["figure"] for row in idle["rows"]] == ["% of a core", "statements per poll"]
    assert all(row["p50"] <= row["worst"] for row in loop["rows"])
    assert all(row["ms"] > 0 for row in reads["rows"])


async def test_features_measures_every_case(run):
    tables = await run("features")
    assert [len(table["rows"]) for table in tables] == [6, 6, 2]
    assert all(list(row.values())[1] > 0 for table in tables for row in table["rows"])


async def test_a_benchmark_that_is_stopped_leaves_nothing_behind(database, jobs, spawn, contents):
    before = await contents()
    process = spawn("-m", "benchmarks", "poll-interval", "--database", database.url, "--seconds", 600)

    async def has_begun():
        return await contents() != before

    await eventually(has_begun, timeout=60)
    process.signal(signal.SIGTERM)
    assert await process.wait(timeout=60) == 1
    assert await contents() == before


async def test_a_throwaway_database_is_the_default_and_a_plot_is_drawn(spawn, folder):
    line = "claim --workload noop --workers 1 --slots 10 --seconds 0.01 --plot"
    assert await spawn("-m", "benchmarks", *line.split(), folder / "claim.svg").wait(timeout=100) == 0
    assert "Throughput (SQLite)" in (folder / "claim.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("claim --workers 1,0", "--workers"),
        ("claim --plot results.doc", "must end in"),
        ("claim --json absent/results.json", "no folder absent"),
        ("claim --database sqlite:///absent/app.db", "no folder"),
        ("claim --database mysql://user:secret@localhost/app", "not mysql"),
        ("poll-interval --p99 soon", "not a duration"),
        ("peers --database sqlite --workload lanes", "nothing to run"),
    ],
)
def test_bad_options_are_refused_by_name(line, message):
    result = CliRunner().invoke(main, line)
    assert result.exit_code != 0
    assert message in result.output
    assert "secret" not in result.output
