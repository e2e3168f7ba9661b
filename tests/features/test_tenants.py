import pytest

from asyncjobs import Context, JobNotFound, Principal, QueueStats, acting_as
from tests.core.kit import Note, Once, run, run_all
from tests.features.kit import ACME, GLOBEX, Doomed, fail
from tests.support.waiting import soon


@pytest.fixture
async def ids(jobs):
    """For each tenant, and for none: a dead job and a waiting one."""
    jobs.handler(fail)
    ids = {}
    for name, principal in {"acme": ACME, "globex": GLOBEX, "none": None}.items():
        with acting_as(principal):
            ids[name] = await jobs.enqueue_many([Doomed(), Note(text=name).using(delay=3600, lane=name, queue=name)])
    await run_all(jobs)
    return ids


async def test_reads_see_only_the_tenant_in_force(jobs, ids):
    with acting_as(ACME):
        assert [record.id for record in await jobs.find()] == ids["acme"]
        assert (await jobs.count(), await jobs.count(tenant="acme"), await jobs.count(state="dead")) == (2, 2, 1)
        assert (await jobs.find(tenant="globex"), await jobs.count(tenant="globex")) == ([], 0)
        assert await jobs.stats() == {"acme": QueueStats(waiting=1), "default": QueueStats(dead=1)}
        assert [lane.name for lane in await jobs.lanes()] == ["acme"]
        assert sum(minute.dead for minute in await jobs.activity()) == 1
        assert (await soon(jobs.wait(ids["acme"][0]))).tenant == "acme"


async def test_the_jobs_of_others_do_not_exist_for_a_tenant(jobs, ids):
    before = await jobs.find()
    with acting_as(ACME):
        for job_id in ids["globex"] + ids["none"]:
            assert await jobs.get(job_id) is None
            assert not any([await steer(job_id) for steer in (jobs.retry, jobs.cancel, jobs.delete)])
            with pytest.raises(JobNotFound):
                await soon(jobs.wait(job_id))
        for steer_many in (jobs.retry_many, jobs.cancel_many, jobs.delete_many):
            assert await steer_many(ids["globex"] + ids["none"]) == []
    assert await jobs.find() == before


async def test_a_tenant_steers_its_own_jobs(jobs, ids):
    dead, waiting = ids["acme"]
    with acting_as(ACME):
        assert all([await jobs.retry(dead), await jobs.cancel(waiting), await jobs.delete(waiting)])
        assert [(record.id, record.state, record.user_id) for record in await jobs.find()] == [(dead, "waiting", "ann")]


async def test_without_a_tenant_everything_is_seen(jobs, ids):
    with acting_as(ACME):
        for principal in (None, Principal("operator")):
            with acting_as(principal):
                assert (await jobs.count(), await jobs.count(tenant="globex")) == (6, 2)


async def test_a_handler_sees_only_its_jobs_tenant(jobs, ids):
    @jobs.handler
    async def look(job: Once, ctx: Context):
        return [record.tenant for record in await jobs.find()]

    with acting_as(GLOBEX):
        assert (await run(jobs, Once())).result == ["globex"] * 3


async def test_a_lane_that_tenants_share_shows_each_only_its_own_jobs(jobs):
    for principal in (ACME, GLOBEX, GLOBEX):
        with acting_as(principal):
            await jobs.enqueue(Once(), lane="shared")
    with acting_as(ACME):
        assert [(lane.name, lane.waiting) for lane in await jobs.lanes()] == [("shared", 1)]
