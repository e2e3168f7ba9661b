import signal

import pytest

from asyncjobs import Job
from tests.support.marks import only_sqlite
from tests.support.queues import reaches

APP = """
import asyncio, pathlib
from asyncjobs import Job, Jobs

jobs = Jobs(poll_interval=0.05)
deps = "the app's state"

class Gated(Job):
    pass

@jobs.handler
async def gated(job: Gated, ctx):
    print("handler entered")
    while not pathlib.Path("gate").exists():
        await asyncio.sleep(0.01)
    return [ctx.state, type(asyncio.get_running_loop()).__module__]
"""


class Gated(Job):
    pass


@pytest.fixture
def start(database, spawn, tmp_path):
    (tmp_path / "shop.py").write_text(APP)

    def start(*options):
        # With -P, as for the console script, Python does not make the current folder importable.
        return spawn("-P", "-m", "asyncjobs", "worker", "shop:jobs", "-d", database.url, *options, cwd=tmp_path)

    return start


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_lets_running_jobs_finish_and_starts_no_more(jobs, start, tmp_path, signum):
    running, behind = await jobs.enqueue_many([Gated()] * 2)
    worker = start("--concurrency", 1)
    await worker.says("handler entered")
    worker.signal(signum)
    await worker.says("letting running jobs finish")
    (tmp_path / "gate").touch()
    assert await worker.wait() == 0
    assert [(await jobs.get(id)).state for id in (running, behind)] == ["completed", "waiting"]
    assert "Traceback" not in worker.log


async def test_a_second_signal_hands_jobs_back(jobs, start):
    id = await jobs.enqueue(Gated())
    worker = start()
    await worker.says("handler entered")
    worker.signal(signal.SIGTERM)
    await worker.says("letting running jobs finish")
    worker.signal(signal.SIGINT)
    assert await worker.wait() == 0
    record = await jobs.get(id)
    assert (record.state, record.attempts) == ("waiting", 0)


async def test_jobs_are_handed_back_when_the_grace_ends(jobs, start):
    id = await jobs.enqueue(Gated())
    worker = start("--shutdown-grace", "100 ms")
    await worker.says("handler entered")
    worker.signal(signal.SIGTERM)
    assert await worker.wait() == 0
    assert (await jobs.get(id)).state == "waiting"


async def test_it_migrates_and_runs_the_named_queues_on_uvloop(connect, start, tmp_path):
    (tmp_path / "gate").touch()
    worker = start("--queues", "a, b", "--queue", "c", "--state", "shop:deps")
    await worker.says("worker started")
    jobs = await connect()
    other, *named = await jobs.enqueue_many(Gated().using(queue=queue) for queue in "zabc")
    for id in named:
        assert (await reaches(jobs, id, state="completed")).result == ["the app's state", "uvloop"]
    assert (await jobs.get(other)).attempts == 0


@only_sqlite
async def test_without_migrating_it_needs_the_queue_to_exist(start):
    worker = start("--no-migrate")
    assert await worker.wait() == 4
    assert "asyncjobs migrate" in worker.log
