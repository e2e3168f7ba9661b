"""Addresses within the dashboard, wherever it is mounted."""

from urllib.parse import quote, urlencode

from starlette.requests import Request


def link(request: Request, path: str, /, **query: object) -> str:
    """Without scheme or host, which a proxy may have changed."""
    prefix = quote(request.scope.get("root_path", "").rstrip("/"))
    given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
    return prefix + path + (f"?{given}" if given else "")
