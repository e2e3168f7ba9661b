"""Serves the dashboard by itself, to whoever on this machine has its link."""

import os
import secrets
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from asyncjobs import ConfigurationError, Jobs
from asyncjobs.dashboard._app import dashboard

_LOOPBACK = "127.0.0.1"
# Checking the Host header stops a site whose own name resolves to loopback. Any port passes, for SSH tunnels.
_HOSTS = (_LOOPBACK, "localhost")
_LAST_REQUESTS = 2


async def serve(jobs: Jobs, *, port: int, announce: Callable[[str], None]) -> None:
    """Serve a connected queue on loopback until Ctrl-C or SIGTERM. Port 0 picks a free one.

    `announce` gets the link, with its token, once the server answers.
    """
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        app = _BehindToken(jobs, port)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            access_log=False,  # it would show the token
            log_config=None,
            timeout_graceful_shutdown=_LAST_REQUESTS,
        )
        await _Server(config, lambda: announce(f"http://{_LOOPBACK}:{port}/?token={app.token}")).serve([listener])


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise ConfigurationError(f"port must be from 0 to 65535, not {port}")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise ConfigurationError(f"cannot listen on port {port}: {reason}; choose another, or 0 for any") from None


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_start: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_start = on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_start()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would raise the signal again afterwards, and end the process before it has disconnected."""
        self.force_exit, self.should_exit = self.should_exit, True


class _BehindToken:
    """The dashboard, for requests that have the token: in the link, or in the cookie that the link leaves."""

    def __init__(self, jobs: Jobs, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        self._cookie = f"asyncjobs_{port}"  # ports share their cookies, and two dashboards may run at once
        self._app = dashboard(jobs, authorize=self._authorize)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 400:
                cookie = f"{self._cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        by_link = self._is_token(Request(scope).query_params.get("token", ""))
        await self._app(scope, receive, send_with_cookie if by_link else send)

    async def _authorize(self, request: Request) -> bool:
        if request.headers.get("host", "").partition(":")[0].lower() not in _HOSTS:
            raise HTTPException(403, f"This dashboard answers only as {' or '.join(_HOSTS)}.")
        if not any(map(self._is_token, (request.query_params.get("token", ""), request.cookies.get(self._cookie, "")))):
            raise HTTPException(403, "Open the link that `asyncjobs dashboard` printed. It changes at each start.")
        return True

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())
