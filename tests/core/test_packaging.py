import subprocess
import sys

from tests.support.processes import ROOT

OPTIONAL = {"click", "rich", "asyncpg", "aiosqlite", "sqlalchemy", "psycopg", "starlette", "jinja2", "uvicorn"}
CONNECT = """
import asyncio, sys, asyncjobs
async def main():
    async with asyncjobs.Jobs().connect(sys.argv[1]):
        pass
asyncio.run(main())
"""


def loaded_by(code, *arguments):
    """The optional libraries that a new interpreter has loaded after running `code`."""
    script = f"{code}\nimport sys; print(*sys.modules)"
    return OPTIONAL & set(subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split())


def sql_files(dialect):
    folder = ROOT / "sql" / dialect
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.sql"))


def test_importing_loads_no_driver_and_no_terminal_library():
    assert loaded_by("import asyncjobs; asyncjobs.Jobs()") == set()


def test_connecting_loads_only_that_databases_driver(database):
    assert loaded_by(CONNECT, database.url) == {"asyncpg" if database.dialect == "postgres" else "aiosqlite"}


def test_both_dialects_have_the_same_files():
    assert sql_files("postgres") == sql_files("sqlite")
    assert "claim.sql" in sql_files("postgres")


def test_an_app_gets_precise_types():
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "tests/core/typed_usage.py"]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
