"""The dashboard's pages, over a long history and a large backlog."""

import time
from statistics import median

import click
import httpx
from starlette.requests import Request

from asyncjobs import Job, Principal, acting_as, every
from asyncjobs.dashboard import dashboard
from benchmarks.checks import CheckFailed
from benchmarks.command import benchmark
from benchmarks.report import Row, Table
from benchmarks.scale.seeding import MIXED, empty_queue, seed_history, seed_waiting
from benchmarks.trial import Bench

TARGET_MS = 100
FEWEST_LOADS = 3
TENANT = Principal(tenant="tenant-8")


class Nightly(Job):
    pass


@benchmark("dashboard", seconds=1, databases=("postgres", "sqlite"))
@click.option("--rows", type=click.IntRange(min=1000), default=1_000_000, help="In history. A tenth as many wait.")
async def pages(bench: Bench, rows: int) -> list[Table]:
    """How long each page of the dashboard takes, from the request to the last byte, without a network."""
    waiting = rows // 10
    # Each page, with something that it must show.
    everyones = {
        "/": f"of {waiting:,} waiting",
        "/?period=24h": "24 min a bar",
        "/jobs": f"#{rows + waiting}<",
        **{f"/jobs?state={state}": f"badge {state}" for state in ("waiting", "completed", "cancelled", "dead")},
        "/jobs?state=running": "No running jobs",
        "/jobs?kind=Rare": "<b>Rare<",
        "/jobs?kind=Absent": "No jobs match",
        "/jobs?queue=mail": ">mail</a>",
        "/jobs?lane=customer:7": ">customer:7</a>",
        "/jobs?tenant=tenant-8": "<b>Kind8<",
        "/jobs?state=dead&kind=Kind5": "<b>Kind5<",
        "/jobs?state=dead&queue=mail": "No jobs match",
        "/jobs?kind=Kind7&queue=mail": "No jobs match",
        f"/jobs?after={rows // 2}": f"#{rows // 2 - 1}<",
        f"/jobs/{rows // 2}": "badge completed",
        "/lanes": ">customer:11</a>",
        "/schedules": "Nightly",
    }
    tenants = {"/": "across all workers", "/jobs": "<b>Kind8<", "/lanes": "No lane has"}
    bench.expect(1)
    async with bench.step("dashboard"), empty_queue(bench.database) as (jobs, db):
        await seed_history(db, rows)
        await seed_waiting(db, waiting, **MIXED)
        await db.analyse()
        jobs.schedule(Nightly(), every(hours=24))
        transport = httpx.ASGITransport(dashboard(jobs, authorize=_anyone))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            timed = [await _load(client, path, path, shows, bench.seconds) for path, shows in everyones.items()]
            with acting_as(TENANT):
                for path, shows in tenants.items():
                    timed.append(await _load(client, f"{path}, as a tenant", path, shows, bench.seconds))
    return [Table(f"Pages, with {rows:,} jobs in history and {waiting:,} waiting", timed, ["page"], ["median ms"])]


async def _anyone(request: Request) -> bool:
    return True


async def _load(client: httpx.AsyncClient, name: str, path: str, shows: str, seconds: float) -> Row:
    times: list[float] = []
    while len(times) < FEWEST_LOADS or sum(times) < 1000 * seconds:
        start = time.perf_counter()
        response = await client.get(path)
        times.append(1000 * (time.perf_counter() - start))
        if response.status_code != 200 or shows not in response.text:
            raise CheckFailed(f"{name} answered {response.status_code}, and should show {shows!r}")
    typical = median(times)
    return {"page": name, "median ms": typical, "worst ms": max(times), "target": TARGET_MS, "met": typical < TARGET_MS}
