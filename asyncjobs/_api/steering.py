"""Changing jobs that exist, and pausing queues."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from asyncjobs._api.filters import check_filters
from asyncjobs._app import App
from asyncjobs._names import to_job_id, to_name
from asyncjobs._records import State
from asyncjobs._store import transitions
from asyncjobs._store.bell import EVERYTHING
from asyncjobs._store.driver import Call
from asyncjobs._store.outcome import CANCELLED, Unclaimed
from asyncjobs._store.scope import enclosing

_BATCH = 1000


class Steering:
    """The `_many` forms return the ids that they changed. With `state`, they change only jobs still in that state."""

    _app: App

    async def retry(self, id: int) -> bool:
        """Make a waiting job due now, or give a dead or cancelled one its attempts anew. False for any other."""
        return bool(await self.retry_many([id]))

    async def cancel(self, id: int) -> bool:
        """Cancel a job. A running handler is cancelled wherever it runs, and its changes are discarded."""
        return bool(await self.cancel_many([id]))

    async def delete(self, id: int) -> bool:
        """Remove a job and its record. False if it is running: cancel it first, so that its lane stays safe."""
        return bool(await self.delete_many([id]))

    async def retry_many(self, ids: Iterable[int], *, state: State | str | None = None) -> list[int]:
        return await self._change(ids, state, _either("steer.hasten", "steer.revive"))

    async def cancel_many(self, ids: Iterable[int], *, state: State | str | None = None) -> list[int]:
        store, ids = self._app.store, [to_job_id(id) for id in ids]
        stopped: set[int] = set()
        if store.driver.one_writer and store.cancellers and enclosing(store, writing=True) is None:
            # The handler may itself hold the lock that the request needs, so stop it first where that is possible.
            rows = await store.read("steer.unfinished", check_filters({"state": state}) | {"ids": ids})
            stopped = stopped.union(*(cancel({id for id, _ in rows}) for cancel in store.cancellers))
        return sorted(stopped.union(await self._change(ids, state, _cancel)))

    async def delete_many(self, ids: Iterable[int], *, state: State | str | None = None) -> list[int]:
        return await self._change(ids, state, _either("steer.delete_waiting", "steer.delete_finished"))

    async def pause(self, queue: str = "default") -> bool:
        """Keep every worker from starting this queue's jobs. False if it was paused already."""
        async with self._app.store.steering(0) as call:
            return bool(await call("steer.pause", {"queue": to_name(queue, "queue")}))

    async def resume(self, queue: str = "default") -> bool:
        """Undo `pause`. False if the queue was not paused."""
        async with self._app.store.steering(EVERYTHING) as call:
            return bool(await call("steer.resume", {"queue": to_name(queue, "queue")}))

    async def _change(self, ids: Iterable[int], state: State | str | None, change: "_Change") -> list[int]:
        store, filters, wanted = self._app.store, check_filters({"state": state}), sorted(set(map(to_job_id, ids)))
        changed: set[int] = set()
        for start in range(0, len(wanted), _BATCH):
            async with store.steering(EVERYTHING) as call:
                changed |= await change(call, filters | {"ids": wanted[start : start + _BATCH]})
        store.watcher.ended(changed)
        return sorted(changed)


_Change = Callable[[Call, dict[str, Any]], Awaitable[set[int]]]


def _either(if_waiting: str, if_finished: str) -> _Change:
    async def change(call: Call, params: dict[str, Any]) -> set[int]:
        rows = [*await call(if_waiting, params)] if params["state"] in (None, State.WAITING) else []
        if len(rows) < len(params["ids"]):
            rows += await call(if_finished, params)
        return {row[0] for row in rows}

    return change


async def _cancel(call: Call, params: dict[str, Any]) -> set[int]:
    cancelled: set[int] = set()
    # A job can start or fail between two statements, so go round until each is caught or has finished.
    while rows := await call("steer.unfinished", params):
        cancelled |= await transitions.end(call, [Unclaimed(id, CANCELLED) for id, running in rows if not running])
        if running := [id for id, running in rows if running]:
            cancelled |= {row[0] for row in await call("steer.ask_to_cancel", {"ids": running})}
        params = params | {"ids": [id for id, _ in rows if id not in cancelled]}
        if not params["ids"]:
            break
    return cancelled
