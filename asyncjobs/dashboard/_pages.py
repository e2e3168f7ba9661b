"""What each page reads. No list counts its rows: a page costs the same however many follow it."""

import json
from datetime import timedelta
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from asyncjobs import State
from asyncjobs.dashboard._chart import PERIODS, chart
from asyncjobs.dashboard._links import link
from asyncjobs.dashboard._rendering import render
from asyncjobs.dashboard._requests import jobs_of, named_job, refuse_tenants, to_id

PAGE_SIZE = 50
_LATEST_DEAD = 5
_FILTERS = ("state", "kind", "queue", "lane", "tenant")


async def overview(request: Request) -> Response:
    jobs, period = jobs_of(request), request.query_params.get("period", "").strip().lower() or "1h"
    if period not in PERIODS:
        raise HTTPException(400, f"period must be one of {', '.join(PERIODS)}, not {period!r:.60}")
    queues, activity = await jobs.stats(), await jobs.activity(PERIODS[period])
    dead = await jobs.find(state=State.DEAD, newest_first=True, limit=_LATEST_DEAD, brief=True)
    slowest = max(queues, key=lambda name: queues[name].oldest_due_age or timedelta.min, default=None)
    return render(
        request,
        "overview",
        queues=queues,
        slowest=slowest,
        chart=chart(activity),
        period=period,
        periods=PERIODS,
        dead=dead,
    )


async def job_list(request: Request) -> Response:
    query = {name: value for name, value in request.query_params.items() if value}
    if "id" in query:
        return RedirectResponse(link(request, f"/jobs/{to_id(query['id'])}"), 303)
    typed = {name: query[name] for name in _FILTERS if name in query}
    after = to_id(query["after"]) if "after" in query else None
    # Lanes and tenants are kept exactly, so spaces around one may be its own, or a slip in pasting.
    tidied: dict[str, Any] = {name: value.strip() for name, value in typed.items() if value.strip()}
    exact = tidied | {name: typed[name] for name in ("lane", "tenant") if name in typed}
    for filters in [exact] if exact == tidied else [exact, tidied]:
        found = await jobs_of(request).find(limit=PAGE_SIZE + 1, after=after, newest_first=True, brief=True, **filters)
        if found:
            break
    if "state" in filters:
        filters["state"] = found[0].state if found else filters["state"].lower()
    more = len(found) > PAGE_SIZE
    return render(request, "jobs", jobs=found[:PAGE_SIZE], more=more, filters=filters, after=after, states=State)


async def job(request: Request) -> Response:
    return render(request, "job", job=await named_job(request))


async def download(request: Request) -> Response:
    part = request.path_params["part"]
    if part not in ("payload", "result"):
        raise HTTPException(404)
    record = await named_job(request)
    headers = {"content-disposition": f'attachment; filename="job-{record.id}-{part}.json"'}
    return Response(json.dumps(getattr(record, part)), headers=headers, media_type="application/json")


async def lanes(request: Request) -> Response:
    after = request.query_params.get("after") or None
    found = await jobs_of(request).lanes(limit=PAGE_SIZE + 1, after=after)
    return render(request, "lanes", lanes=found[:PAGE_SIZE], more=len(found) > PAGE_SIZE, after=after)


async def schedules(request: Request) -> Response:
    refuse_tenants("schedules")
    return render(request, "schedules", schedules=await jobs_of(request).schedules())
