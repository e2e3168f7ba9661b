"""Changes every job that some filters match."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from asyncjobs import Jobs, State
from asyncjobs.cli._pages import pages

#: `Jobs.retry_many` and its like.
Change = Callable[..., Awaitable[list[int]]]


@dataclass(frozen=True, slots=True)
class Selection:
    """The jobs that matched when the person was asked. Those enqueued since are no part of it."""

    filters: dict[str, Any]
    counts: dict[State, int]
    last_id: int


async def select(jobs: Jobs, filters: dict[str, Any], states: Sequence[State]) -> Selection:
    newest = await jobs.find(limit=1, newest_first=True, brief=True)
    counts = {state: await jobs.count(state=state, **filters) for state in states}
    return Selection(filters, counts, newest[0].id if newest else 0)


async def change_all(jobs: Jobs, selection: Selection, change: Change) -> int:
    """Oldest first, so that retried jobs keep their order in a lane. Returns how many changed."""
    changed = 0
    for state in selection.counts:
        async for page in pages(jobs, selection.filters | {"state": state}, brief=True):
            ids = [job.id for job in page if job.id <= selection.last_id]
            changed += len(await change(jobs, ids, state=state))
            if page[-1].id >= selection.last_id:
                break
    return changed
