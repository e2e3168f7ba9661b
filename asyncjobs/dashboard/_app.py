"""Puts the dashboard together."""

from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from asyncjobs import ConfigurationError, DatabaseUnavailable, JobNotFound, Jobs, UsageError
from asyncjobs.dashboard import _actions, _pages
from asyncjobs.dashboard._guard import Authorize, Guard
from asyncjobs.dashboard._rendering import render

_STATUSES = {ConfigurationError: 400, JobNotFound: 404, DatabaseUnavailable: 503, UsageError: 503}


def dashboard(jobs: Jobs, *, authorize: Authorize) -> ASGIApp:
    """An ASGI app to mount under any prefix. It serves a request only if `await authorize(request)` is True."""
    if not isinstance(jobs, Jobs):
        raise ConfigurationError(f"dashboard takes a Jobs, not {type(jobs).__name__}")
    app = Starlette(
        routes=[
            Route("/", _pages.overview),
            Route("/jobs", _pages.job_list),
            Route("/jobs/{id}", _pages.job),
            Route("/jobs/{id}/{part}.json", _pages.download),
            Route("/lanes", _pages.lanes),
            Route("/schedules", _pages.schedules),
            Route("/jobs/{id}/{action}", _actions.steer_job, methods=["POST"]),
            Route("/dead/retry", _actions.retry_dead, methods=["POST"]),
            Route("/queues/{action}", _actions.steer_queue, methods=["POST"]),
            Route("/schedules/run", _actions.run_schedule, methods=["POST"]),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ],
        exception_handlers=dict.fromkeys([HTTPException, *_STATUSES], _error_page),
    )
    app.state.jobs = jobs
    return Guard(app, authorize)


async def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        message, headers = str(error), None
    response = render(request, "error", status=HTTPStatus(status), message=message)
    response.status_code = status
    response.headers.update(headers or {})
    return response
