"""What the buttons do."""

import asyncio

from asyncjobs import Job, Principal, acting_as, daily
from tests.dashboard.kit import Doomed, Note, finish
from tests.support.queues import reaches


async def test_a_waiting_job_can_be_hastened_cancelled_retried_and_deleted(jobs, visit, press):
    id = await jobs.enqueue(Note(), delay=3600)
    page = await press(await visit(f"/jobs/{id}"), f"Run now: job {id}")
    assert (await jobs.stats())["default"].due == 1
    page = await press(page, f"Cancel: job {id}")
    assert (await jobs.get(id)).state == "cancelled"
    page = await press(page, f"Retry: job {id}")
    assert (await jobs.get(id)).state == "waiting"
    page = await press(page, f"Delete: job {id}")
    assert await jobs.get(id) is None
    assert "The job is deleted" in page.text


async def test_a_stale_button_says_that_nothing_changed(jobs, visit, press):
    class Endless(Job):
        pass

    @jobs.handler
    async def endless(job: Endless):
        await asyncio.Event().wait()

    id = await jobs.enqueue(Endless())
    stale = await visit(f"/jobs/{id}")
    async with jobs.worker(shutdown_grace=0):
        await reaches(jobs, id, state="running")
        page = await press(stale, f"Delete: job {id}")
        assert "Nothing changed" in page.text
        assert list(page.buttons) == [f"Cancel: job {id}"]
        assert "is stopping the job" in (await press(page, f"Cancel: job {id}")).text
        await reaches(jobs, id, state="cancelled")


async def test_retrying_from_a_list_returns_to_it_and_touches_only_what_it_showed(jobs, visit, press):
    first, second, third = await finish(jobs, Doomed(), Doomed(), Doomed())
    page = await press(await visit("/jobs", state="dead"), f"Retry: job {first}")
    assert page.job_ids == [third, second]
    await jobs.cancel(first)
    await jobs.retry(second)
    await jobs.cancel(second)
    (unseen,) = await finish(jobs, Doomed())
    assert (await press(page, "Retry these 2: dead jobs")).job_ids == [unseen]
    assert [record.id for record in await jobs.find(state="waiting")] == [third]
    assert "Nothing changed" in (await press(page, "Retry these 2: dead jobs")).text


async def test_a_queue_of_any_name_can_be_paused_and_resumed(jobs, visit, press):
    name = "../mail & more?#%"
    await jobs.enqueue(Note(), queue=name)
    page = await press(await visit("/"), f"Pause: {name}")
    assert (await jobs.stats())[name].paused
    await press(page, f"Resume: {name}")
    assert not (await jobs.stats())[name].paused


async def test_a_schedule_can_be_run_now(jobs, visit, press):
    jobs.schedule(Note(value="nightly"), daily("03:00"), name="a/b", unless_waiting=True)
    page = await visit("/schedules")
    assert '"value": "nightly"' in (await press(page, "Run now: a/b")).text
    assert "already waiting" in (await press(page, "Run now: a/b")).text
    assert await jobs.count() == 1


async def test_bad_changes_are_refused(client):
    statuses = {"/jobs/7/retry": 404, "/jobs/7/explode": 404, "/queues/drop?name=a": 404, "/queues/pause": 400}
    statuses |= {"/schedules/run?name=absent": 404, "/dead/retry": 400, "/dead/retry?id=x": 400}
    assert {path: (await client.post(path)).status_code for path in statuses} == statuses


async def test_a_tenant_sees_and_changes_only_its_own_jobs(jobs, client, visit):
    jobs.schedule(Note(), daily("03:00"))
    with acting_as(Principal(tenant="globex")):
        await finish(jobs, Note())
        (theirs,) = await finish(jobs, Doomed())
        await jobs.enqueue(Note(), queue="secret", lane="secret")
    with acting_as(Principal(tenant="acme")):
        ours = await jobs.enqueue(Note(), lane="ours")
        assert (await visit("/jobs")).job_ids == [ours]
        assert (await visit("/jobs", tenant="globex")).job_ids == []
        overview = await visit("/")
        assert "0 completed" in overview.text
        assert "secret" not in overview.text + (await visit("/lanes")).text
        assert not overview.buttons
        await visit(f"/jobs/{theirs}", 404)
        await visit(f"/jobs/{theirs}/payload.json", 404)
        await visit("/schedules", 403)
        statuses = {f"/jobs/{theirs}/delete": 404, f"/dead/retry?id={theirs}": 200}
        statuses |= {"/queues/pause?name=default": 403, "/schedules/run?name=Note": 403}
        assert {path: (await client.post(path)).status_code for path in statuses} == statuses
    assert (await jobs.get(theirs)).state == "dead"
    assert not (await jobs.stats())["default"].paused
