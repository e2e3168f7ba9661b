import pytest

from tests.core.kit import Gate


@pytest.fixture
async def notes(database):
    """Creates the app's table. `await notes()` gives the committed texts, in the order written."""
    serial = "serial" if database.dialect == "postgres" else "integer"
    await database.execute(f"CREATE TABLE notes (id {serial} PRIMARY KEY, text text NOT NULL)")
    return lambda: database.column("SELECT text FROM notes ORDER BY id")


@pytest.fixture
def gate(jobs, notes):
    return Gate(jobs)
