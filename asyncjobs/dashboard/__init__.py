"""A web dashboard for a queue, as an ASGI app. It needs the `dashboard` extra."""

from asyncjobs.dashboard._app import dashboard
from asyncjobs.dashboard._guard import Authorize

__all__ = ["Authorize", "dashboard"]
