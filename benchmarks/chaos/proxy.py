"""A loopback link to PostgreSQL that can be cut, or go silent."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal, Self, cast
from urllib.parse import urlsplit

from benchmarks.postgres import HOST

Direction = Literal["request", "reply"]


class Proxy:
    """Inside `async with`, `url` leads to the same database as the URL that it was given."""

    url: str

    def __init__(self, url: str) -> None:
        self._target = urlsplit(url)
        self._ends: set[_End] = set()
        self._dialling: set[asyncio.Task[None]] = set()
        self._traps: dict[asyncio.Future[None], tuple[Direction, bytes, Callable[[_End], None]]] = {}
        self._stalled = False

    async def __aenter__(self) -> Self:
        self._server = await asyncio.get_running_loop().create_server(self._accept, HOST, 0)
        login = "".join(self._target.netloc.rpartition("@")[:2])
        self.url = self._target._replace(netloc=f"{login}{HOST}:{self._server.sockets[0].getsockname()[1]}").geturl()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await asyncio.gather(*self._dialling)
        self.cut()

    def cut(self) -> None:
        """End every connection. New ones work."""
        for end in list(self._ends):
            end.cut()

    def cut_at(self, direction: Direction, text: bytes) -> asyncio.Future[None]:
        """Lose the next request or reply that holds `text`, with its connection. The future tells when."""
        return self._set_trap(direction, text, _End.cut)

    def stall_at(self, direction: Direction, text: bytes) -> asyncio.Future[None]:
        """Stall just before the next request or reply that holds `text`. The future tells when."""
        return self._set_trap(direction, text, lambda end: self.stall())

    def stall(self, *, new_connections: bool = True) -> None:
        """Stop forwarding, without closing anything. What is sent meanwhile arrives after `resume`."""
        self._stalled = new_connections
        for end in self._ends:
            end.held = True

    def resume(self) -> None:
        self._stalled = False
        for end in list(self._ends):
            end.held = False
            end.forward()

    def _set_trap(self, direction: Direction, text: bytes, act: Callable[["_End"], None]) -> asyncio.Future[None]:
        sprung = asyncio.get_running_loop().create_future()
        self._traps[sprung] = (direction, text, act)
        sprung.add_done_callback(self._traps.pop)
        return sprung

    def _accept(self) -> "_End":
        client = _End(partial(self._inspect, "request"), self._ends)
        server = _End(partial(self._inspect, "reply"), self._ends)
        client.peer, server.peer = server, client
        client.held = server.held = self._stalled
        task = asyncio.create_task(self._dial(server))
        self._dialling.add(task)
        task.add_done_callback(self._dialling.remove)
        return client

    async def _dial(self, server: "_End") -> None:
        host, port = self._target.hostname or HOST, self._target.port or 5432
        try:
            await asyncio.get_running_loop().create_connection(lambda: server, host, port)
        except OSError:
            server.cut()

    def _inspect(self, direction: Direction, end: "_End", data: bytes) -> None:
        for sprung, (wanted, text, act) in self._traps.items():
            if wanted == direction and text in data and not sprung.done():
                sprung.set_result(None)
                act(end)


class _End(asyncio.Protocol):
    """One of a connection's two sockets. What it receives goes to its peer."""

    peer: "_End"

    def __init__(self, inspect: Callable[["_End", bytes], None], ends: set["_End"]) -> None:
        self.held = False
        self._inspect = inspect
        self._ends = ends
        self._transport: asyncio.Transport | None = None
        self._received = b""
        self._closed = False
        ends.add(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._closed:
            self._transport.abort()
        self.peer.forward()

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._inspect(self, data)
        self.forward()

    def connection_lost(self, error: Exception | None) -> None:
        self._closed = True
        self.forward()

    def forward(self) -> None:
        onward = self.peer._transport
        if self.held or onward is None:
            return
        received, self._received = self._received, b""
        if received and not onward.is_closing():
            onward.write(received)
        if self._closed:
            onward.close()
            self._ends.discard(self)

    def cut(self) -> None:
        for end in (self, self.peer):
            end._closed, end._received = True, b""
            self._ends.discard(end)
            if end._transport is not None:
                end._transport.abort()
