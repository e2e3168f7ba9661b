"""Alembic's autogenerate beside the queue's tables."""

import re
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config

from tests.integrations.kit import Base, on
from tests.support.processes import ROOT

pytestmark = on("asyncpg", "aiosqlite")

ENV = """
from alembic import context

globals().update(context.config.attributes)
{set_up}
context.run_migrations()
"""


@pytest.fixture
def autogenerate(engine, tmp_path):
    """Runs `alembic revision --autogenerate` with these lines in env.py, and gives the upgrade's operations."""

    def revise(connection, jobs, set_up):
        config = Config(tmp_path / "alembic.ini", attributes={"connection": connection, "jobs": jobs, "Base": Base})
        command.init(Config(config.config_file_name), str(tmp_path / "migrations"))
        (tmp_path / "migrations/env.py").write_text(ENV.format(set_up=set_up))
        script = Path(command.revision(config, autogenerate=True).path).read_text()
        return re.findall(r"op\.(\w+)\((?:op\.f\()?'(\w+)'", script.partition("def downgrade")[0])

    async def autogenerate(jobs, set_up):
        async with engine.connect() as connection:
            return await connection.run_sync(revise, jobs, set_up)

    return autogenerate


def documented_set_up(include_schemas):
    [set_up] = re.findall(r"```py\n(.*?)```", (ROOT / "docs/sqlalchemy.md").read_text(), re.DOTALL)
    return set_up.replace("configure(", f"configure(include_schemas={include_schemas}, ")


@pytest.mark.parametrize("schema", ["asyncjobs", "work"])
@pytest.mark.parametrize("include_schemas", [False, True])
async def test_it_offers_only_the_apps_own_changes(connect, database, autogenerate, schema, include_schemas):
    jobs = await connect(schema=schema)
    await database.execute(f"CREATE TABLE {schema}_reports (id integer)")
    assert await autogenerate(jobs, documented_set_up(include_schemas)) == [
        ("create_table", "notes"),
        ("drop_table", f"{schema}_reports"),
    ]


@pytest.mark.filterwarnings("ignore")  # about indexes that Alembic cannot reflect
async def test_without_the_filter_it_would_drop_the_queue(jobs, database, autogenerate):
    set_up = documented_set_up(True).replace("alembic_filter(jobs)", "None")
    assert ("drop_table", database.table("jobs").rpartition(".")[2]) in await autogenerate(jobs, set_up)
