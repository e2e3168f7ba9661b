"""docs/example_service.py, under uvicorn, over real HTTP."""

import re
import signal

import httpx
import pytest

from tests.support.processes import ROOT
from tests.support.waiting import eventually, never

ACME, GLOBEX = {"x-api-key": "acme-key"}, {"x-api-key": "globex-key"}
ADMIN = ("admin", "open sesame")
ORDER = {"customer": "c7", "reference": "A-1", "cents": 1299}

# The same service, with a payment provider that answers only when the test lets it.
WITH_A_GATE = """
import asyncio, pathlib, signal, sys
import example_service, uvicorn

async def charge(cents, idempotency_key):
    owners = {type(getattr(signal.getsignal(each), "__self__", None)) for each in (signal.SIGINT, signal.SIGTERM)}
    print("charging; signals go to uvicorn:", owners == {uvicorn.Server})
    while not pathlib.Path(sys.argv[1]).exists():
        await asyncio.sleep(0.01)
    return "paid"

example_service.charge = charge
uvicorn.run(example_service.app, port=0)
"""


@pytest.fixture
async def start(database, spawn):
    async with httpx.AsyncClient(timeout=30, trust_env=False) as client:

        async def start(*arguments):
            env = {
                "ASYNCJOBS_DATABASE": database.url,
                "SHOP_ADMIN_PASSWORD": ADMIN[1],
                "SHOP_API_KEYS": '{"acme-key": "acme", "globex-key": "globex"}',
                "PYTHONDONTWRITEBYTECODE": "1",
            }
            service = spawn(*arguments, env=env, cwd=ROOT / "docs")
            await service.says("Uvicorn running on")
            client.base_url = re.search(r"http://127.0.0.1:\d+", service.log)[0]
            return service, client

        yield start


async def test_an_order_is_charged_for_its_tenant_and_shown_to_the_admin(start, database):
    _, client = await start("-m", "uvicorn", "example_service:app", "--port", 0)
    assert (await client.get("/health")).status_code == 200
    assert (await client.post("/orders", json=ORDER)).status_code == 401

    job_id = (await client.post("/orders", json=ORDER, headers=ACME)).json()["job_id"]
    assert await eventually(lambda: database.fetchval("SELECT receipt FROM orders")) == f"receipt-{job_id}"
    assert (await client.get(f"/jobs/{job_id}", headers=ACME)).json() == {"state": "completed", "attempts": 1}
    assert (await client.get(f"/jobs/{job_id}", headers=GLOBEX)).status_code == 404

    # A refused order takes its job with it.
    assert (await client.post("/orders", json=ORDER, headers=ACME)).status_code == 409
    listed = await client.get("/admin/jobs/jobs", auth=ADMIN)
    assert listed.text.count("<b>ChargeOrder</b>") == 1

    assert "acme:c7" in (await client.get(f"/admin/jobs/jobs/{job_id}", auth=ADMIN)).text
    assert (await client.get(f"/admin/jobs/jobs/{job_id}", auth=ADMIN, headers=GLOBEX)).status_code == 404
    assert (await client.get("/admin/jobs/", auth=("admin", "a guess"))).status_code == 401


async def test_sigterm_lets_the_running_job_finish_and_starts_no_other(start, database, connect, tmp_path):
    service, client = await start("-c", WITH_A_GATE, tmp_path / "gate")
    for reference in ("first", "second"):
        assert (await client.post("/orders", json=ORDER | {"reference": reference}, headers=ACME)).status_code == 202
    await service.says("charging; signals go to uvicorn: True")

    service.signal(signal.SIGTERM)
    await service.says("Waiting for application shutdown")
    await never(lambda: service.returncode is not None)
    (tmp_path / "gate").touch()

    assert await service.wait() == -signal.SIGTERM  # uvicorn raises the signal again once it has shut down
    assert "Application shutdown complete" in service.log
    assert "Traceback" not in service.log
    orders = await database.fetch("SELECT reference, receipt FROM orders ORDER BY 1")
    assert orders == [("first", "paid"), ("second", None)]
    records = await (await connect()).find()
    assert [(record.state, record.attempts) for record in records] == [("completed", 1), ("waiting", 0)]
