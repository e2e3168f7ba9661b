"""Changing jobs that exist, and pausing queues."""

from asyncjobs._api.filters import tenant_in_force
from asyncjobs._api.reading import Reading
from asyncjobs._names import to_job_id, to_name
from asyncjobs._store import transitions
from asyncjobs._store.bell import EVERYTHING
from asyncjobs._store.outcome import CANCELLED, Unclaimed


class Steering(Reading):
    async def retry(self, id: int) -> bool:
        """Make a waiting job due now, or give a dead or cancelled one its attempts anew. False for any other."""
        return await self._change(id, "steer.hasten", "steer.revive")

    async def delete(self, id: int) -> bool:
        """Remove a job and its record. False if it is running: cancel it first, so that its lane stays safe."""
        return await self._change(id, "steer.delete_waiting", "steer.delete_finished")

    async def cancel(self, id: int) -> bool:
        """Cancel a job. A running handler is cancelled wherever it runs, and its changes are discarded."""
        id, store = to_job_id(id), self._app.store
        if not await self._may_touch(id):
            return False
        async with store.steering(EVERYTHING) as call:
            # A job can start or fail between two statements, so go round until it is caught or has finished.
            while True:
                if await transitions.end(call, [Unclaimed(id, CANCELLED)]):
                    store.watcher.ended({id})
                    return True
                if await call("steer.ask_to_cancel", {"id": id}):
                    return True
                if not await call("find.unfinished", {"ids": [id]}):
                    return False

    async def pause(self, queue: str = "default") -> bool:
        """Keep every worker from starting this queue's jobs. False if it was paused already."""
        async with self._app.store.steering(0) as call:
            return bool(await call("steer.pause", {"queue": to_name(queue, "queue")}))

    async def resume(self, queue: str = "default") -> bool:
        """Undo `pause`. False if the queue was not paused."""
        async with self._app.store.steering(EVERYTHING) as call:
            return bool(await call("steer.resume", {"queue": to_name(queue, "queue")}))

    async def _change(self, id: int, if_waiting: str, if_finished: str) -> bool:
        params = {"id": to_job_id(id)}
        if not await self._may_touch(params["id"]):
            return False
        async with self._app.store.steering(EVERYTHING) as call:
            return bool(await call(if_waiting, params) or await call(if_finished, params))

    async def _may_touch(self, id: int) -> bool:
        # A job's tenant never changes, so it is safe to look first.
        return tenant_in_force() is None or await self.get(id) is not None
