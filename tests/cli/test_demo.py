import signal

import pytest

from asyncjobs import Jobs
from asyncjobs.cli._demo.shop import ORDERS, Shop
from tests.cli.kit import Note

OBJECTS = {
    "sqlite": "SELECT name FROM sqlite_schema ORDER BY 1",
    "postgres": """SELECT nspname FROM pg_namespace UNION ALL SELECT relname FROM pg_class
                   UNION ALL SELECT proname FROM pg_proc WHERE oid > 16383 ORDER BY 1""",
}
SUCCESS = f"{ORDERS} orders, {ORDERS} invoices: 0 missing, 0 written twice"


@pytest.fixture
async def snapshot(jobs, database):
    """Everything in a database that an app is using."""
    await jobs.enqueue(Note())
    await database.execute("CREATE TABLE invoices AS SELECT 7 AS order_id")

    async def snapshot():
        names = await database.column(OBJECTS[database.dialect])
        return names, await jobs.find(), await database.fetch("SELECT * FROM invoices")

    return snapshot


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


async def test_it_runs_in_an_apps_database_and_leaves_it_as_it_was(database, snapshot, spawn):
    before = await snapshot()
    demo = spawn("-m", "asyncjobs", "demo", "--database", database.url, env={"ASYNCJOBS_SCHEMA": "asyncjobs"})
    assert await demo.wait() == 0
    assert SUCCESS in demo.log and "turned away" in demo.log and "21 attempts failed and were retried" in demo.log
    assert "\x1b" not in demo.log and "Traceback" not in demo.log
    assert await snapshot() == before


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_leaves_nothing_behind(database, snapshot, spawn, signum):
    before = await snapshot()
    demo = spawn("-m", "asyncjobs", "--database", database.url, "demo")
    await demo.says("2. Work")
    demo.signal(signum)
    demo.signal(signum)
    assert await demo.wait() == 128 + signum
    assert "Traceback" not in demo.log
    assert await snapshot() == before


async def test_by_default_it_uses_a_throwaway_file_whatever_the_environment_says(sqlite, spawn, scratch):
    env = {"ASYNCJOBS_DATABASE": sqlite.url, "ASYNCJOBS_MAX_ATTEMPTS": "1", "TMPDIR": str(scratch)}
    terminal = {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    demo = spawn("-m", "asyncjobs", "demo", env=env | terminal, cwd=scratch)
    assert await demo.wait() == 0
    assert SUCCESS in demo.log and "All lanes" in demo.log and "\\u" not in demo.log
    assert not sqlite.path.exists() and not list(scratch.iterdir())


async def test_a_sqlite_file_that_did_not_exist_is_not_left_behind(spawn, scratch):
    demo = spawn("-m", "asyncjobs", "demo", "-d", f"sqlite:///{scratch}/new.db")
    await demo.says("2. Work")
    demo.signal(signal.SIGINT)
    await demo.wait()
    assert not list(scratch.iterdir())


async def test_it_fails_when_an_invoice_is_written_twice(spawn):
    script = """if True:
        from asyncjobs import UnitOfWork, cli
        add = UnitOfWork.add
        UnitOfWork.add = lambda db, sql, *args: [add(db, sql, *args) for _ in range(1 + (args[0] == 7))]
        cli.main(["demo"])
    """
    demo = spawn("-c", script)
    assert await demo.wait() == 1
    assert "0 missing, 1 written twice" in demo.log and "Every invoice" not in demo.log


async def test_its_checks_notice_missing_invoices(database):
    jobs = Jobs()
    shop = Shop(jobs, "shop_")
    async with jobs.connect(database.url):
        await shop.open()
        await shop.place_orders()
        failed = [check.finding for check in await shop.audit() if not check.passed]
    assert f"{ORDERS} missing" in failed[-1] and failed[0].startswith("0 jobs completed")
