"""Any number of jobs, in bounded memory."""

from collections.abc import AsyncIterator
from typing import Any

from asyncjobs import JobRecord, Jobs

PAGE_SIZE = 250


async def pages(
    jobs: Jobs,
    filters: dict[str, Any],
    *,
    brief: bool,
    limit: int | None = None,
    after: int | None = None,
    newest_first: bool = False,
) -> AsyncIterator[list[JobRecord]]:
    """No page is empty."""
    while limit != 0:
        size = PAGE_SIZE if limit is None else min(limit, PAGE_SIZE)
        page = await jobs.find(limit=size, after=after, newest_first=newest_first, brief=brief, **filters)
        if page:
            yield page
        if len(page) < size:
            return
        after, limit = page[-1].id, None if limit is None else limit - size
