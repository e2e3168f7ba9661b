"""What every request must pass, and the headers that every response gets."""

import inspect
from collections.abc import Awaitable, Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from asyncjobs import ConfigurationError

Authorize = Callable[[Request], Awaitable[bool]]

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    # Not no-referrer, under which browsers send our own forms with `Origin: null`.
    "referrer-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, authorize: Authorize) -> None:
        if not any(map(inspect.iscoroutinefunction, (authorize, type(authorize).__call__))):
            raise ConfigurationError("authorize must be an async function that takes the request and returns a bool")
        self._app = app
        self._authorize = authorize

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["cache-control"] = "private, no-cache" if "etag" in headers else "no-store"
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            app = await self._refusal(Request(scope, receive)) or self._app
            await app(_with_full_path(scope), receive, send_with_headers)
        else:
            await WebSocketClose()(scope, receive, send)

    async def _refusal(self, request: Request) -> ASGIApp | None:
        try:
            allowed: object = await self._authorize(request)
        except HTTPException as error:
            return PlainTextResponse(str(error.detail), error.status_code, error.headers)
        if not allowed:
            return PlainTextResponse("You are not allowed to use this dashboard.", 403)
        if allowed is not True:  # a response, or a coroutine that was never awaited, must not count as a yes
            raise ConfigurationError(f"authorize must return a bool, not {type(allowed).__name__}")
        if request.method not in ("GET", "HEAD") and _from_another_site(request.headers):
            return PlainTextResponse("Changes must come from the dashboard's own pages.", 403)
        return None


def _from_another_site(headers: Headers) -> bool:
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback, but name a POST's origin everywhere.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if source := headers.get("origin") or headers.get("referer"):
        return source.partition("://")[2].partition("/")[0].lower() != headers.get("host", "?").lower()
    return False  # a script, which carries nobody else's cookies


def _with_full_path(scope: Scope) -> Scope:
    """`FastAPI(root_path=…)` leaves its prefix out of the path, and a mounted app would then match no route."""
    path, root = scope["path"], scope.get("root_path", "")
    full = path if f"{path}/".startswith(f"{root}/") else scope.get("app_root_path", "") + path
    return {**scope, "path": full}
