"""The database of a run, which it creates itself, and what differs between the two kinds."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.chaos.journal import Rows
from benchmarks.postgres import ThrowawayPostgres


@dataclass(frozen=True)
class Site:
    name: str
    url: str
    #: What the bank's and the checker's SQL leave open.
    words: dict[str, str]
    #: Fills a table through a raw connection.
    load: Callable[[Any, str, Rows], Awaitable[object]]
    server: ThrowawayPostgres | None = None

    def sql(self, template: str) -> str:
        return template.format(**self.words)


@contextmanager
def open_site(database: str, folder: Path) -> Iterator[Site]:
    if database == "sqlite":
        words = {"queue": "asyncjobs_", "serial": "INTEGER PRIMARY KEY", "epoch": "("}
        yield Site(f"SQLite {sqlite3.sqlite_version}", f"sqlite:///{folder / 'bank.db'}", words, _insert)
        return
    words = {"queue": "asyncjobs.", "serial": "bigserial", "epoch": "date_part('epoch', "}
    # Frequent checkpoints keep each recovery short.
    with ThrowawayPostgres({"max_wal_size": "256MB", "work_mem": "128MB", "autovacuum_naptime": "5s"}) as server:
        yield Site("PostgreSQL", server.url, words, _copy, server)


async def _copy(connection: Any, table: str, rows: Rows) -> None:
    await connection.copy_records_to_table(table, records=rows)


async def _insert(connection: Any, table: str, rows: Rows) -> None:
    await connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
