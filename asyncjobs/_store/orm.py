"""Reaches the driver's connection behind a SQLAlchemy session or connection, inside its transaction."""

import asyncio
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, event
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession, async_scoped_session, async_sessionmaker

from asyncjobs._errors import ConfigurationError
from asyncjobs._store.driver import Session

_INTERRUPT_AFTER = 0.05
#: For a transaction, the name of the savepoint that may stand in for its BEGIN.
_kept_open: WeakKeyDictionary[object, str] = WeakKeyDictionary()


async def connection_of(given: object) -> AsyncConnection | None:
    """The connection that `given` is or uses, if it is SQLAlchemy's."""
    if isinstance(given, AsyncEngine | async_sessionmaker):
        raise ConfigurationError(
            f"connection= is an {type(given).__name__}, which has no transaction to join:"
            " pass the AsyncSession or AsyncConnection that you write with"
        )
    if isinstance(given, AsyncSession | async_scoped_session):
        try:
            return await given.connection()
        except UnboundExecutionError:
            raise ConfigurationError(
                "connection= is a session without a default bind:"
                ' pass `await session.connection(bind_arguments={"mapper": YourModel})`'
            ) from None
    return given if isinstance(given, AsyncConnection) else None


async def driver_connection(connection: AsyncConnection) -> object:
    return (await connection.get_raw_connection()).driver_connection


async def join(connection: AsyncConnection, session: Session) -> None:
    """Make what `session` writes next end with the connection's transaction, which SQLAlchemy begins only lazily."""
    if not connection.in_transaction():
        await connection.begin()
    if connection.dialect.name == "sqlite":
        if connection.in_nested_transaction() and session.raw.isolation_level is not None:
            await connection.run_sync(_keep_open)
    elif not session.in_transaction:
        await connection.exec_driver_sql(session.catalog.script("connection.backend"))


def unlock_before_closing(engine: AsyncEngine) -> None:
    """SQLAlchemy closes a connection whose statement was cancelled. On SQLite that neither stops the statement nor,
    while its cursor lives, frees the write lock."""
    event.listen(engine.pool, "invalidate", _on_invalidate)  # SQLAlchemy keeps a listener only once


def _on_invalidate(dbapi_connection: Any, record: object, error: object) -> None:
    with suppress(Exception):
        dbapi_connection.run_async(roll_back_now)


async def roll_back_now(raw: Any) -> None:
    """Roll an aiosqlite connection back, stopping any statement that is in the way."""
    rollback = asyncio.ensure_future(raw.rollback())
    # Interrupting at once could hit the rollback itself, if a cursor is open.
    while not (await asyncio.wait([rollback], timeout=_INTERRUPT_AFTER))[0]:
        await raw.interrupt()
    rollback.result()


def _keep_open(connection: Connection) -> None:
    """sqlite3 sends no BEGIN before a SAVEPOINT, so releasing the outermost one may commit, whatever the app does next.

    A second savepoint of that name takes the RELEASE, and the first then lasts until the COMMIT or ROLLBACK.
    """
    outermost: Any = connection.get_nested_transaction()
    while outermost._previous_nested is not None:
        outermost = outermost._previous_nested
    event.listen(connection, "release_savepoint", _take_the_release)
    _kept_open.setdefault(connection.get_transaction(), outermost._savepoint)


def _take_the_release(connection: Connection, name: str, context: None) -> None:
    if _kept_open.get(connection.get_transaction()) == name:
        connection.dialect.do_savepoint(connection, name)
