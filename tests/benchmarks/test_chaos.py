"""Short chaos runs: the library keeps every promise, and a copy of it with a guard removed does not."""

import re
import shutil

import pytest

from tests.support.processes import ROOT

both_databases = pytest.mark.parametrize("dialect", ["postgres", "sqlite"])

# For each dialect: a file under sql/, a pattern that it must hold, and what to put in its place.
NO_FENCE = {
    "postgres": [("complete.sql", r"END \$\$;", "RETURN QUERY SELECT unnest(_id); END $$;")],
    "sqlite": [("complete.sql", r"\Z", "SELECT {row.id} FROM json_each(:rows) AS given;\n")],
}
NO_LANE_EXCLUSION = [
    ("migrations/0001_queue.sql", r"UNIQUE (INDEX \S*jobs_running)", r"\1"),
    ("claim.sql", r"(\.lane)( AND (?:\w+\.)?leased_until IS NOT NULL)", r"\1 || ' is never busy'\2"),
]


@pytest.fixture
def chaos(spawn, dialect):
    async def chaos(options, root=ROOT):
        command = f"-m benchmarks chaos --database {dialect} --seconds 0 --seed 7 {options}"
        process = spawn(*command.split(), cwd=root, env={"PYTHONPATH": str(root)})
        return await process.wait(timeout=110), process.log

    return chaos


@pytest.fixture
def sabotaged(tmp_path, dialect):
    """A copy of the library and the benchmarks, with these edits to its SQL."""

    def sabotaged(edits):
        for package in ("asyncjobs", "benchmarks"):
            shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("node_modules"))
        for name, pattern, replacement in edits:
            file = tmp_path / "asyncjobs" / "sql" / dialect / name
            text, count = re.subn(pattern, replacement, file.read_text())
            assert count, f"{name} no longer holds {pattern}"
            file.write_text(text)
        return tmp_path

    return sabotaged


def figure(output, name):
    return int(re.search(rf"^ +{name} +([\d,]+)", output, re.MULTILINE)[1].replace(",", ""))


@both_databases
async def test_every_promise_is_kept_under_every_kind_of_fault(chaos, dialect):
    faults = {"postgres": 8, "sqlite": 5}[dialect]
    status, output = await chaos(f"--jobs 3000 --faults {faults}")
    assert status == 0
    assert figure(output, "jobs ended") >= 3000
    assert figure(output, "faults") >= faults
    for exercised in ("jobs in lanes", "jobs run again", "jobs that lost a lease", "enqueues rolled back"):
        assert figure(output, exercised) > 0


@both_databases
async def test_the_checker_fails_without_the_fence(chaos, sabotaged, dialect):
    status, output = await chaos("--only freeze --faults 2", sabotaged(NO_FENCE[dialect]))
    assert status == 1
    assert f"{dialect}: each completed job's effect exists exactly once:" in output


@both_databases
async def test_the_checker_fails_without_lane_exclusion(chaos, sabotaged, dialect):
    status, output = await chaos("--only stop --jobs 3000", sabotaged(NO_LANE_EXCLUSION))
    assert status == 1
    assert f"{dialect}: no lane's commits overlapped:" in output
    assert f"{dialect}: each balance is the sum of its ledger lines:" in output
