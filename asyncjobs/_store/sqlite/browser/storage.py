"""A file's pages in IndexedDB, which one tab at a time may use."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import js  # type: ignore[import-not-found]
from pyodide.ffi import JsException, create_once_callable, create_proxy, to_js  # type: ignore[import-not-found]

from asyncjobs._errors import ConfigurationError, DatabaseUnavailable
from asyncjobs._store.location import BrowserLocation
from asyncjobs._store.sqlite.browser.wal import Patch

_PAGES = "pages"
# After a reload, the page that is gone can hold its lock for a moment longer.
_HANDOVER_MS = 2000


class Storage:
    """Each page is a record under its offset, and an empty record marks the end of the file."""

    def __init__(self, location: BrowserLocation) -> None:
        self._name = f"asyncjobs:{location.name}"
        self._display = location.display
        self._held = ExitStack()
        self._database: Any = None

    async def open(self, file: BinaryIO) -> None:
        """Become the owner, and copy what is stored into an empty file. Call `close` even if this fails."""
        if not hasattr(js, "indexedDB") or not hasattr(js.navigator, "locks"):
            raise ConfigurationError(
                f"{self._display} needs IndexedDB and Web Locks, which browsers give to pages on HTTPS or localhost"
            )
        try:
            await self._own()
            await self._connect()
            await self._read(file)
        except JsException as error:
            raise DatabaseUnavailable(f"cannot open {self._display}: {error}") from error

    async def write(self, patch: Patch) -> None:
        """All or nothing, and on disk when it returns."""
        with self._transaction("readwrite") as pages:
            pages.delete(js.IDBKeyRange.lowerBound(patch.size))
            for offset, page in {**patch.pages, patch.size: b""}.items():
                pages.put(to_js(page), offset)
        await _outcome(pages.transaction, "complete", "abort")

    def close(self) -> None:
        """A write that is under way still ends before the next owner reads, since IndexedDB keeps their order."""
        self._held.close()

    async def _own(self) -> None:
        granted, released = asyncio.Event(), js.Promise.withResolvers()
        self._held.callback(released.resolve)

        def hold(lock: object) -> object:
            granted.set()
            return released.promise

        def ended(_: object) -> None:
            callback.destroy()
            self.close()  # if the lock was stolen, this tab must not write again
            granted.set()

        callback = create_proxy(hold)
        request = js.navigator.locks.request(
            self._name, to_js({"signal": js.AbortSignal.timeout(_HANDOVER_MS)}), callback
        )
        request.add_done_callback(ended)
        await granted.wait()
        if request.done():
            error = request.exception()
            if error is not None and error.name != "TimeoutError":
                raise error
            raise DatabaseUnavailable(
                f"{self._display} is already open, in another tab or in this one: close it there, and connect again"
            )

    async def _connect(self) -> None:
        request = js.indexedDB.open(self._name)
        # It outlives a cancelled call, which would otherwise leave a database without its store.
        request.onupgradeneeded = create_once_callable(lambda _: request.result.createObjectStore(_PAGES))
        await _outcome(request, "success", "error")
        self._database = request.result
        self._held.callback(self._database.close)

    async def _read(self, file: BinaryIO) -> None:
        with self._transaction("readonly") as pages:
            offsets, contents = pages.getAllKeys(), pages.getAll()
        await _outcome(pages.transaction, "complete", "abort")
        file.truncate(max(offsets.result, default=0))
        for offset, page in zip(offsets.result, contents.result, strict=True):
            file.seek(offset)
            file.write(page.to_bytes())

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[Any]:
        transaction = self._database.transaction(_PAGES, mode, to_js({"durability": "strict"}))
        try:
            yield transaction.objectStore(_PAGES)
        except BaseException:
            transaction.abort()  # or it would commit the requests made so far
            raise


async def _outcome(target: Any, success: str, failure: str) -> None:
    """Wait for one of two events of a request or transaction."""
    ended = js.Promise.withResolvers()
    for event in (success, failure):
        target.addEventListener(event, ended.resolve)
    if (await ended.promise).type == failure:
        error = target.error or js.DOMException.new("the transaction was aborted", "AbortError")
        raise JsException(error.name, error.message)
