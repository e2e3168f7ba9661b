"""The dashboard's own server."""

import re
import signal
import socket

import httpx
import pytest

from asyncjobs import AsyncJobsError, Jobs
from asyncjobs.dashboard.server import serve

SERVER = """
import asyncio, logging, sys
from asyncjobs import Jobs
from asyncjobs.dashboard.server import serve

async def main():
    async with Jobs().connect(sys.argv[1]) as jobs:
        await serve(jobs, port=0, announce=lambda link: print(link, "is ready"))
    print("disconnected")

logging.basicConfig(level=logging.DEBUG)
asyncio.run(main())
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
async def test_it_needs_its_token_and_its_host_name_and_stops_cleanly(spawn, sqlite, stop):
    server = spawn("-c", SERVER, sqlite.url)
    await server.says("is ready")
    link, base, token = re.search(r"((http://127\.0\.0\.1:\d+)/\?token=([\w-]+))", server.log).groups()
    async with httpx.AsyncClient(base_url=base, timeout=30, trust_env=False) as client:
        for path in ("/", "/?token=", "/?token=gu%C3%A9ss"):
            assert (await client.get(path)).status_code == 403
        assert (await client.get(link, headers={"host": "other.example"})).status_code == 403
        assert not client.cookies

        entered = await client.get(link)
        assert entered.status_code == 200
        assert "HttpOnly" in entered.headers["set-cookie"]
        assert (await client.get("/jobs")).status_code == 200

        server.signal(stop)
        assert await server.wait() == 0
    assert "disconnected" in server.log
    assert server.log.count(token) == 1


async def test_a_port_that_cannot_be_had_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(AsyncJobsError, match=f"port {port}: address already in use"):
            await serve(Jobs(), port=port, announce=pytest.fail)
    with pytest.raises(AsyncJobsError, match="0 to 65535"):
        await serve(Jobs(), port=70_000, announce=pytest.fail)
