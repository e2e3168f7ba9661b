"""Fills in the templates."""

from functools import partial
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from asyncjobs._api.filters import tenant_in_force
from asyncjobs._formats import absolute, number, relative, span
from asyncjobs.dashboard._json_view import json_line, json_view
from asyncjobs.dashboard._links import link

# A link carries only the key, so nobody can put words of their own on a page.
_NOTICES = {
    "retry": "The job is due now.",
    "retry-dead": "Those jobs are due now, with their attempts reset.",
    "none-dead": "Nothing changed: those jobs are no longer dead.",
    "cancel": "The job is cancelled.",
    "stop": "Its worker is stopping the job, and will discard its changes.",
    "delete": "The job is deleted.",
    "cannot-retry": "Nothing changed: the job is running or has completed.",
    "cannot-cancel": "Nothing changed: the job has already finished.",
    "cannot-delete": "Nothing changed: the job is running. Cancel it first.",
    "pause": "The queue is paused. Its running jobs will finish.",
    "resume": "The queue is resumed.",
    "run": "The schedule has enqueued this job.",
    "already-waiting": "Nothing was enqueued: the same job is already waiting.",
}

_templates = Environment(
    loader=PackageLoader("asyncjobs.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {each.__name__: each for each in (absolute, number, relative, span, json_line, json_view)}
_templates.filters["query"] = urlencode


def render(request: Request, page: str, /, **context: object) -> Response:
    html = _templates.get_template(f"{page}.html").render(
        context,
        page=page,
        link=partial(link, request),
        tenant=tenant_in_force(),
        notice=_NOTICES.get(request.query_params.get("notice", "")),
    )
    return HTMLResponse(html.encode(errors="backslashreplace"))  # JSON can hold a lone surrogate, and UTF-8 cannot
