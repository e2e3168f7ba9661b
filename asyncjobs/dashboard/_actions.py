"""The changes that buttons make. Each ends on a page that says what happened."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from asyncjobs import State
from asyncjobs.dashboard._links import link
from asyncjobs.dashboard._pages import PAGE_SIZE
from asyncjobs.dashboard._requests import jobs_of, named_job, refuse_tenants, to_id


async def steer_job(request: Request) -> Response:
    jobs, action = jobs_of(request), request.path_params["action"]
    change = {"retry": jobs.retry, "cancel": jobs.cancel, "delete": jobs.delete}.get(action)
    if change is None:
        raise HTTPException(404)
    job = await named_job(request)
    if not await change(job.id):
        return _go(request, f"/jobs/{job.id}", f"cannot-{action}")
    if action == "delete" or "list" in request.query_params:
        return _back_to_list(request, action)
    return _go(request, f"/jobs/{job.id}", "stop" if action == "cancel" and job.state is State.RUNNING else action)


async def retry_dead(request: Request) -> Response:
    """Takes the ids that were on the page, so that it never retries a job that nobody has seen."""
    jobs, ids = jobs_of(request), [to_id(typed) for typed in request.query_params.getlist("id")]
    if not 0 < len(ids) <= PAGE_SIZE:
        raise HTTPException(400, f"give from 1 to {PAGE_SIZE} ids")
    return _back_to_list(request, "retry-dead" if await jobs.retry_many(ids, state=State.DEAD) else "none-dead")


async def steer_queue(request: Request) -> Response:
    jobs, action = jobs_of(request), request.path_params["action"]
    change = {"pause": jobs.pause, "resume": jobs.resume}.get(action)
    if change is None:
        raise HTTPException(404)
    refuse_tenants("pausing and resuming")
    await change(request.query_params.get("name", ""))
    return _go(request, "/", action)


async def run_schedule(request: Request) -> Response:
    refuse_tenants("schedules")
    id = await jobs_of(request).run_schedule(request.query_params.get("name", ""))
    return _go(request, "/schedules", "already-waiting") if id is None else _go(request, f"/jobs/{id}", "run")


def _back_to_list(request: Request, notice: str) -> Response:
    return _go(request, "/jobs", notice, dict(parse_qsl(request.query_params.get("list", ""))))


def _go(request: Request, path: str, notice: str, query: dict[str, str] | None = None) -> Response:
    return RedirectResponse(link(request, path, **(query or {}) | {"notice": notice}), 303)
