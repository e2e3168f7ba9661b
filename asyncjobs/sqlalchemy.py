"""SQLAlchemy in handlers, and Alembic beside the queue's tables. Needs the `sqlalchemy` extra."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

from asyncjobs._context import Context
from asyncjobs._errors import ConfigurationError, UsageError
from asyncjobs._jobs import Jobs
from asyncjobs._orm_transaction import OrmTransaction
from asyncjobs._store.catalog import Catalog
from asyncjobs._unit_of_work import in_transaction, live

__all__ = ["alembic_filter", "session"]

_TABLE = re.compile(r"CREATE TABLE (?:IF NOT EXISTS )?(\w+)")


async def session(ctx: Context[Any], engine: AsyncEngine, **options: Any) -> AsyncSession:
    """The job's session: the worker flushes its changes and commits them with the job's completion.

    The first call opens the job's transaction on a connection from `engine`, and passes `options` to `AsyncSession`.
    """
    if not isinstance(ctx, Context):
        raise ConfigurationError(f"session() takes the handler's ctx first, not a {type(ctx).__name__}")
    if not isinstance(engine, AsyncEngine):
        raise ConfigurationError(f"engine must come from create_async_engine(), and not be a {type(engine).__name__}")
    if fixed := options.keys() & {"bind", "binds", "join_transaction_mode", "twophase"}:
        raise ConfigurationError(f"session() cannot take {min(fixed)}=: the session lives in the job's transaction")
    run = live(ctx._run)
    scope = run.scope
    if scope is None or not scope.opened:
        async with in_transaction(run, OrmTransaction(run, engine, options).open) as scope:
            await scope.expose()
    transaction = scope.session
    if not isinstance(transaction, OrmTransaction):
        raise UsageError(
            "the job's transaction is already open on the queue's own connection:"
            " call session() before ctx.db.begin() or ctx.db.execute()"
        )
    if transaction.engine.sync_engine is not engine.sync_engine:
        raise UsageError("the job already has a session on another engine, and it can have only one transaction")
    return transaction.orm


def alembic_filter(jobs: Jobs) -> Callable[[str | None, str, Mapping[Any, str | None]], bool]:
    """An `include_name` for Alembic's `context.configure`, which hides the queue from autogenerate. It does no I/O."""
    if not isinstance(jobs, Jobs):
        raise ConfigurationError(f"alembic_filter() takes the app's Jobs, not a {type(jobs).__name__}")
    schema = jobs.settings.schema_name
    # By exact name: the app's own tables may share the prefix.
    catalog = Catalog("sqlite", schema)
    tables = set(_TABLE.findall("\n".join([catalog.script("migrate.prepare"), *catalog.migrations().values()])))

    def include_name(name: str | None, type_: str, parent_names: Mapping[Any, str | None]) -> bool:
        return not ((type_ == "schema" and name == schema) or (type_ == "table" and name in tables))

    return include_name
