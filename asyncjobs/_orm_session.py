"""The SQLAlchemy session that a handler is given."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
from sqlalchemy.orm import SessionTransaction

from asyncjobs._errors import UsageError
from asyncjobs._run import Run
from asyncjobs._store.driver import Session
from asyncjobs._unit_of_work import live


class JobSession(AsyncSession):
    """Its transactions are savepoints in the job's, and it works only for as long as the job does."""

    def __init__(self, run: Run, connection: AsyncConnection, direct: Session, options: dict[str, Any]) -> None:
        options = {"expire_on_commit": False} | options
        super().__init__(connection, binds=None, join_transaction_mode="create_savepoint", **options)
        self._run = run
        self._connection = connection
        self._direct = direct
        self._worker: asyncio.Task[Any] | None = None
        self._executing: set[asyncio.Task[Any] | None] = set()
        self._holds_writes = False  # of ctx.db, in the session's own savepoint
        self._buffered_before: WeakKeyDictionary[SessionTransaction, object] = WeakKeyDictionary()
        for name in ("before_attach", "before_flush", "before_commit", "do_orm_execute"):
            event.listen(self.sync_session, name, self._check_live)
        event.listen(self.sync_session, "after_transaction_create", self._on_begin)
        event.listen(self.sync_session, "after_rollback", self._on_rollback)
        event.listen(connection.sync_connection, "before_cursor_execute", self._before_statement)
        event.listen(connection.sync_connection, "after_cursor_execute", self._after_statement)
        event.listen(connection.sync_connection, "commit", self._before_real_commit)

    async def close(self) -> None:
        """Do nothing: closing would discard the changes that the worker is to commit."""

    async def reset(self) -> None:
        await self.rollback()
        self.expunge_all()

    async def __aexit__(self, type_: Any, value: Any, traceback: Any) -> None:
        if isinstance(value, Exception):
            await self.rollback()

    @asynccontextmanager
    async def written_beside(self) -> AsyncIterator[None]:
        """Around a write that ctx.db makes on the session's connection."""
        if self.in_nested_transaction():
            await self.connection()  # SQLAlchemy sends a SAVEPOINT only with its own next statement
        yield
        self._holds_writes |= self._connection.in_nested_transaction()

    def hand_to_worker(self) -> None:
        """Let the current task use the session although the job has ended."""
        if self.users():
            raise UsageError("the handler returned while a task that it started was still using its session")
        self._worker = asyncio.current_task()

    def users(self) -> list[asyncio.Task[Any]]:
        """The handler's tasks that may be in the middle of a statement."""
        return [task for task in self._executing if task and task is not self._worker and not task.done()]

    async def end(self) -> None:
        """Detach its objects, once the connection has gone back."""
        self._worker = None
        with suppress(Exception):  # a task that was left behind may be in the middle of a call
            await super().close()

    def _check_live(self, *_: object) -> None:
        if self._worker is None or self._worker is not asyncio.current_task():
            live(self._run)

    def _before_statement(self, *_: object) -> None:
        self._check_live()
        if not self._direct.in_transaction:
            raise self._spoil("the job's transaction was ended behind its session, which cannot go on")
        self._executing.add(asyncio.current_task())

    def _after_statement(self, *_: object) -> None:
        self._executing.discard(asyncio.current_task())

    def _before_real_commit(self, *_: object) -> None:
        if self._worker is not asyncio.current_task():
            raise self._spoil("the worker commits the session's connection: call session.commit(), or just return")

    def _on_begin(self, _: object, transaction: SessionTransaction) -> None:
        if transaction.parent is None:
            self._holds_writes = False
        elif transaction.nested and self._run.writes:
            self._buffered_before[transaction] = self._run.writes

    def _on_rollback(self, _: object) -> None:
        nested = self.sync_session.get_nested_transaction()
        if nested is None and self._holds_writes:
            self._spoil(
                "the session's rollback has also undone what ctx.db wrote since the session began:"
                " put the part that may fail in `async with session.begin_nested()`"
            )
        elif nested is not None and self._buffered_before.get(nested, self._run.writes) is not self._run.writes:
            self._spoil(
                "the savepoint's rollback has also undone what ctx.db.add() buffered before it:"
                " call `await ctx.db.save()` before begin_nested()"
            )

    def _spoil(self, problem: str) -> Exception:
        self._run.spoiled = UsageError(problem)
        return self._run.spoiled
