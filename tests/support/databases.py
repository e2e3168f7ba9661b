"""Empty databases for tests, reached by connections that the library knows nothing about."""

import re
import uuid
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import aiosqlite
import asyncpg
import psycopg


class Database:
    """Each helper runs on a connection of its own, so it sees only what is committed. `$1` works on both dialects."""

    dialect: str
    url: str

    async def fetch(self, sql, *args):
        """The rows, as tuples."""
        async with self.connect() as connection:
            return [tuple(row) for row in await self.run(connection, sql, *args)]

    async def column(self, sql, *args):
        """The first column of every row."""
        return [row[0] for row in await self.fetch(sql, *args)]

    async def fetchval(self, sql, *args):
        """The first column of the first row, or None."""
        return next(iter(await self.column(sql, *args)), None)

    async def execute(self, sql, *args):
        """Run and commit one statement."""
        await self.fetch(sql, *args)

    @asynccontextmanager
    async def transaction(self):
        """A raw connection in a write transaction, which commits unless the block raises."""
        async with self.connect() as connection, self.begin(connection):
            yield connection


class Postgres(Database):
    dialect = "postgres"

    def __init__(self, url):
        self.url = url

    def table(self, name, schema="asyncjobs"):
        """The SQL name of one of the library's tables."""
        return f"{schema}.{name}"

    async def tables(self):
        """The SQL name of every table."""
        return await self.column("SELECT schemaname || '.' || relname FROM pg_stat_user_tables")

    @asynccontextmanager
    async def connect(self):
        """A raw asyncpg connection."""
        connection = await asyncpg.connect(self.url)
        try:
            yield connection
        finally:
            await connection.close()

    def begin(self, connection):
        """A transaction on a raw connection, as an async context manager."""
        return connection.transaction()

    async def run(self, connection, sql, *args):
        """Run a statement on a raw connection, and return its rows."""
        return await connection.fetch(sql, *args)


class Sqlite(Database):
    dialect = "sqlite"

    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:///{path}"

    def table(self, name, schema="asyncjobs"):
        return f"{schema}_{name}"

    async def tables(self):
        return await self.column("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")

    def connect(self):
        """A raw aiosqlite connection, in autocommit mode."""
        return aiosqlite.connect(self.path, isolation_level=None, timeout=30)

    @asynccontextmanager
    async def begin(self, connection):
        await connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            await connection.commit()
        finally:
            await connection.rollback()

    async def run(self, connection, sql, *args):
        return await connection.execute_fetchall(re.sub(r"\$(\d+)", r"?\1", sql), args)


@contextmanager
def empty_postgres(server_url):
    """A new database on that server, dropped when the block ends."""
    name = f"asyncjobs_test_{uuid.uuid4().hex}"
    server = urlsplit(server_url)
    query = f"?{server.query}" if server.query else ""
    _administer(server_url, f"CREATE DATABASE {name} TEMPLATE template0")
    try:
        yield Postgres(f"postgresql://{server.netloc}/{name}{query}")
    finally:
        _administer(server_url, f"DROP DATABASE {name} WITH (FORCE)")


def _administer(server_url, sql):
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(sql)
