"""Where a benchmark runs. Each trial gets a schema or a file of its own, which goes when the trial ends."""

import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiosqlite
import asyncpg
import click

from asyncjobs._store.location import PostgresLocation, SqliteLocation, parse_location
from benchmarks.postgres import ThrowawayPostgres


@dataclass
class Sandbox(ABC):
    """One trial's share of a database, with the harness's own connection to it."""

    url: str
    schema: str
    prefix: str
    """What precedes a table's name, to put it in the sandbox."""
    connection: Any

    @abstractmethod
    async def value(self, sql: str) -> Any:
        """Run a statement, with `{prefix}` filled in, and return the first value of its first row."""

    @abstractmethod
    def moment(self, seconds: object) -> str:
        """SQL for the time that lies `seconds`, itself SQL, from now."""

    @abstractmethod
    async def analyse(self) -> None: ...

    @abstractmethod
    async def keep_unanalysed(self) -> None: ...

    @abstractmethod
    async def use_up_ids(self, count: int) -> None:
        """Make a new queue's next job id `count + 1`."""

    @abstractmethod
    def snapshot_held(self) -> AbstractAsyncContextManager[None]:
        """Keep a reading transaction open on another connection, as a long report or a backup does."""

    def sql(self, template: str) -> str:
        return template.replace("{prefix}", self.prefix)


class PostgresSandbox(Sandbox):
    async def value(self, sql: str) -> Any:
        return await self.connection.fetchval(self.sql(sql))

    def moment(self, seconds: object) -> str:
        return f"now() + ({seconds}) * interval '1 second'"

    async def keep_unanalysed(self) -> None:
        await self.value("ALTER TABLE {prefix}jobs SET (autovacuum_enabled = false)")

    async def use_up_ids(self, count: int) -> None:
        await self.value(f"ALTER TABLE {{prefix}}jobs ALTER id RESTART WITH {count + 1}")

    async def analyse(self) -> None:
        for (table,) in await self.connection.fetch(
            "SELECT tablename FROM pg_tables WHERE schemaname = $1", self.schema
        ):
            await self.value(f"ANALYZE {{prefix}}{table}")

    @asynccontextmanager
    async def snapshot_held(self) -> AsyncIterator[None]:
        async with _postgres_connection(self.url) as other, other.transaction(isolation="repeatable_read"):
            await other.execute("SELECT 1")
            yield


class SqliteSandbox(Sandbox):
    async def value(self, sql: str) -> Any:
        rows = await self.connection.execute_fetchall(self.sql(sql))
        return rows[0][0] if rows else None

    def moment(self, seconds: object) -> str:
        return f"unixepoch() + ({seconds})"

    async def keep_unanalysed(self) -> None:
        """SQLite analyses only when asked."""

    async def use_up_ids(self, count: int) -> None:
        await self.value(f"INSERT INTO sqlite_sequence VALUES ('{{prefix}}jobs', {count})")

    async def analyse(self) -> None:
        await self.value("ANALYZE")

    @asynccontextmanager
    async def snapshot_held(self) -> AsyncIterator[None]:
        async with aiosqlite.connect(self.url.removeprefix("sqlite:///"), isolation_level=None) as other:
            await other.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            yield


@dataclass(frozen=True)
class Postgres:
    url: str
    name = "PostgreSQL"

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[Sandbox]:
        schema = f"benchmark_{secrets.token_hex(6)}"
        try:
            async with _postgres_connection(self.url) as connection:
                yield PostgresSandbox(self.url, schema, f"{schema}.", connection)
        finally:
            # A new connection, since Ctrl-C may have caught the other one in mid-statement.
            async with _postgres_connection(self.url) as connection:
                while True:
                    with suppress(asyncpg.DeadlockDetectedError):  # With a killed worker's last statement.
                        await connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
                        break

    async def version(self) -> str:
        async with _postgres_connection(self.url) as connection:
            version, fsync, commit = [
                await connection.fetchval(f"SHOW {name}") for name in ("server_version", "fsync", "synchronous_commit")
            ]
        return f"{version}, fsync={fsync}, synchronous_commit={commit}"


@dataclass(frozen=True)
class Sqlite:
    folder: Path | None = None
    name = "SQLite"

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[Sandbox]:
        with tempfile.TemporaryDirectory(prefix="benchmark-", dir=self.folder) as folder:
            path = Path(folder, "queue.db").absolute()
            async with aiosqlite.connect(path, isolation_level=None, timeout=60) as connection:
                yield SqliteSandbox(f"sqlite:///{path}", "benchmark", "benchmark_", connection)

    async def version(self) -> str:
        return aiosqlite.sqlite_version


Database = Postgres | Sqlite


@contextmanager
def open_database(choice: str) -> Iterator[Database]:
    match choice.strip().lower():
        case "sqlite":
            yield Sqlite()
        case "postgres" | "postgresql":
            with ThrowawayPostgres({"max_connections": 300}) as server:
                yield Postgres(server.url)
        case _:
            yield _from_url(choice)


def _from_url(url: str) -> Database:
    location = parse_location(url)
    if isinstance(location, PostgresLocation):
        return Postgres(location.dsn)
    if not isinstance(location, SqliteLocation):
        raise click.BadParameter("it must be a PostgreSQL database or a SQLite file", param_hint="--database")
    # The same disk, without taking the app's write lock or growing its file.
    if not (folder := Path(location.path).parent).is_dir():
        raise click.BadParameter(f"there is no folder {folder}", param_hint="--database")
    return Sqlite(folder)


@asynccontextmanager
async def _postgres_connection(url: str) -> AsyncIterator["asyncpg.Connection[asyncpg.Record]"]:
    try:
        connection = await asyncpg.connect(url)
    except (OSError, asyncpg.PostgresError) as error:
        raise click.ClickException(f"Cannot connect to PostgreSQL: {error}") from None
    try:
        yield connection
    finally:
        await connection.close()
