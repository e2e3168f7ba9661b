"""SQLite in a browser: the file is in the page's memory, and each commit's pages go to the browser's storage."""

import asyncio
import secrets
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from asyncjobs._errors import DatabaseUnavailable
from asyncjobs._settings import Settings
from asyncjobs._store.driver import Init
from asyncjobs._store.location import BrowserLocation
from asyncjobs._store.sqlite.browser import wal
from asyncjobs._store.sqlite.browser.inline import InlineDriver, InlineLink
from asyncjobs._store.sqlite.browser.storage import Storage
from asyncjobs._store.sqlite.session import Link
from asyncjobs._tasks import detached

# These could take pages out of the log before they have been stored.
_RESERVED_PRAGMAS = ("journal_mode", "wal_checkpoint", "wal_autocheckpoint")


class BrowserDriver(InlineDriver):
    def __init__(self, location: BrowserLocation, settings: Settings, init: Init | None) -> None:
        super().__init__(f"{tempfile.gettempdir()}/asyncjobs-{secrets.token_hex(8)}", location.display, settings, init)
        self._storage = Storage(location)
        self._opened = ExitStack()
        self._version: object = None
        #: Stores the latest commit, and gives the error that kept it or an earlier one from being stored.
        self._storing: asyncio.Task[Exception | None] | None = None

    def exists(self) -> bool:
        return True  # only opening it can tell

    async def open(self, *, create: bool) -> None:
        self._opened.callback(self._storage.close)
        with open(self.path, "wb") as file:
            self._opened.callback(Path(self.path).unlink)
            await self._storage.open(file)
        # A connection that never writes, and so notices every commit.
        self._keeper = self._opened.enter_context(closing(sqlite3.connect(self.path, timeout=0)))
        try:
            self._ask_keeper("connection.journal")
        except sqlite3.DatabaseError as error:
            raise DatabaseUnavailable(f"cannot open {self.display}: {error}") from error
        await super().open(create=create)

    async def close(self) -> None:
        with self._opened:
            await super().close()

    def link(self, connection: sqlite3.Connection) -> Link:
        connection.execute(self.catalog.script("connection.keep_log"))
        connection.set_authorizer(_ignore_reserved_pragmas)
        return InlineLink(connection, self._stored)

    async def _stored(self) -> None:
        """Wait until every commit so far is stored. Reads wait too, so that none shows what could yet be lost."""
        self._store_commits()
        storing = self._storing
        await (asyncio.sleep(0) if storing is None or storing.done() else asyncio.shield(storing))
        if storing is not None and (error := storing.result()) is not None:
            raise DatabaseUnavailable(
                f"the browser could not store a commit to {self.display} ({error}); "
                "all before it is kept, but nothing more can be done until you connect again"
            ) from error

    def _store_commits(self) -> None:
        if self._ask_keeper("connection.data_version") != self._version:
            if patch := wal.committed(Path(f"{self.path}-wal").read_bytes()):
                self._storing = detached(self._store(patch, self._storing), "asyncjobs storage")
            self._ask_keeper("connection.empty_log")
            self._version = self._ask_keeper("connection.data_version")

    async def _store(self, patch: wal.Patch, earlier: "asyncio.Task[Exception | None] | None") -> Exception | None:
        # On top of a file that lacks an earlier commit, these pages would make a corrupt one.
        if earlier is not None and (failure := await earlier) is not None:
            return failure
        try:
            await self._storage.write(patch)
        except Exception as error:
            return error
        return None

    def _ask_keeper(self, name: str) -> object:
        return self._keeper.execute(self.catalog.script(name)).fetchall()


def _ignore_reserved_pragmas(action: int, name: str | None, *_: object) -> int:
    reserved = action == sqlite3.SQLITE_PRAGMA and str(name).lower() in _RESERVED_PRAGMAS
    return sqlite3.SQLITE_IGNORE if reserved else sqlite3.SQLITE_OK
