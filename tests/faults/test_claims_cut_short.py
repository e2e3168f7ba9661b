"""A claim that is under way when its worker is asked to stop."""

import asyncio

from tests.faults.app import Step
from tests.support.marks import only_postgres
from tests.support.queues import reaches
from tests.support.waiting import eventually, never, soon


@only_postgres
async def test_the_jobs_of_a_claim_that_a_stop_cuts_short_do_not_wait_for_the_running_ones(jobs, proxy, app):
    here = await app(proxy.url)
    await jobs.enqueue(Step(name="long", gated=True))
    async with here.working(shutdown_grace=None) as worker:
        try:
            await eventually(lambda: here.started)
            stalled = proxy.stall_at("reply", b"unheard of")
            job_id = await jobs.enqueue(Step(name="unheard of"))
            await soon(stalled)
            await reaches(jobs, job_id, state="running")
            stopping = asyncio.create_task(worker.stop())
            await never(stopping.done, during=0.5)
            proxy.resume()

            await reaches(jobs, job_id, state="waiting", attempts=0)
        finally:
            here.gates.add("long")
    await stopping
    assert here.started == ["long"]
