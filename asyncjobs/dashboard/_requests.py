"""Reads what a request asks for."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import Request

from asyncjobs import JobNotFound, JobRecord, Jobs
from asyncjobs._api.filters import tenant_in_force


def jobs_of(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


def refuse_tenants(what: str) -> None:
    if tenant_in_force() is not None:
        raise HTTPException(403, f"{what} concern every tenant, and this view is confined to one")


def to_id(typed: str, *, status: int = 400) -> int:
    if not (digits := re.fullmatch(r"\s*#?([0-9]{1,19})\s*", typed)):
        raise HTTPException(status, f"a job id is a whole number of up to 19 digits, not {typed!r:.60}")
    return int(digits[1])


async def named_job(request: Request) -> JobRecord:
    id = to_id(request.path_params["id"], status=404)
    record = await jobs_of(request).get(id)
    if record is None:
        raise JobNotFound(f"there is no job {id}; it may have been deleted, or purged from history")
    return record
