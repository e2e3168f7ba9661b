"""What the pages show."""

import asyncio

import pytest

from asyncjobs import Context, Job, Jobs, Principal, acting_as, daily
from asyncjobs.dashboard import dashboard
from tests.dashboard.kit import MARKUP, Doomed, Note, Page, anyone, client_of, finish
from tests.support.marks import only_sqlite
from tests.support.queues import reaches
from tests.support.waiting import eventually


async def test_an_empty_queue_says_so_on_every_page(visit):
    says = {"/": "No jobs yet", "/jobs": "No jobs", "/lanes": "No lane has", "/schedules": "No schedules"}
    for path, words in says.items():
        assert words in (await visit(path)).text


async def test_the_overview_shows_the_backlog_and_what_has_ended(jobs, visit):
    *_, dead = await finish(jobs, Note(), Note(), Note(), Doomed())
    await jobs.enqueue_many([Note(), Note(), Note().using(delay=3600)], queue="mail")
    for period in ("1h", "6h", " 24H "):
        page = await visit("/", period=period)
        for words in ("Backlog2 due now, of 3 waiting", "in mail", "3 completed", "1 failed and retried", "1 dead"):
            assert words in page.text
        assert page.job_ids == [dead]
        assert {"completed", "failed", "dead"} <= {each["class"] for tag, each in page.elements if tag == "rect"}


async def test_filters_take_input_as_people_type_it(jobs, visit):
    done, dead = await finish(jobs, Note(), Doomed())
    mail, laned, spaced = await jobs.enqueue_many(
        [Note().using(queue="mail"), Note().using(lane="a/b&c"), Note().using(lane=" a/b&c")]
    )
    with acting_as(Principal(tenant="acme")):
        acme = await jobs.enqueue(Note())
    for query, ids in [
        ({"state": "", "kind": " ", "lane": " "}, [acme, spaced, laned, mail, dead, done]),
        ({"state": " Dead "}, [dead]),
        ({"kind": " Note ", "state": "completed"}, [done]),
        ({"queue": "mail"}, [mail]),
        ({"lane": "a/b&c "}, [laned]),
        ({"lane": " a/b&c"}, [spaced]),
        ({"tenant": "acme"}, [acme]),
    ]:
        assert (await visit("/jobs", **query)).job_ids == ids, query
    assert "its case counts" in (await visit("/jobs", kind="note")).text
    assert "out of paper" in (await visit("/jobs", id=f" #{dead} ")).text


async def test_paging_keeps_the_filter_and_misses_nothing(jobs, visit):
    ids = await jobs.enqueue_many([Note().using(queue="ab"[n % 2], lane=f"lane {n // 2:03}") for n in range(200)])
    first = await visit("/jobs", queue="a")
    second = await visit(first.next)
    assert first.job_ids + second.job_ids == ids[::2][::-1]
    assert second.next is None

    first = await visit("/lanes")
    second = await visit(first.next)
    assert all((first.text + second.text).count(f"lane {n:03}") == 1 for n in range(100))
    assert second.next is None


async def test_a_jobs_page_shows_its_result_or_each_failed_attempt(jobs, visit):
    done, dead = await finish(jobs, Note(value=2**70 + 1), Doomed())
    text = (await visit(f"/jobs/{done}")).text
    assert f'"value": {2**70 + 1}' in text
    assert f'"echo": {2**70 + 1}' in text
    text = (await visit(f"/jobs/{dead}")).text
    for words in ("Attempt 1", "Attempt 2", "RuntimeError: out of paper", "Traceback"):
        assert words in text


async def test_a_running_job_shows_its_progress_and_holds_its_lane(jobs, visit):
    class Export(Job):
        pass

    @jobs.handler
    async def export(job: Export, ctx: Context):
        ctx.report(1500, 4000, MARKUP)
        await asyncio.Event().wait()

    async def progress():
        return (await jobs.get(running)).progress

    async with jobs.worker(shutdown_grace=0):
        running, *_ = await jobs.enqueue_many([Export(), Note(), Note()], lane="acme")
        await reaches(jobs, running, state="running")
        await eventually(progress)
        for path in (f"/jobs/{running}", "/jobs"):
            assert f"1,500 of 4,000 · {MARKUP}" in (await visit(path)).text
        assert f"acme #{running} {Export.__qualname__} 2 " in (await visit("/lanes")).text


async def test_job_text_stays_text(jobs, visit):
    jobs.schedule(Note(), daily("03:00"), name=MARKUP)
    with acting_as(Principal(user_id=MARKUP, tenant=MARKUP)):
        ids = await finish(jobs, Note(value={MARKUP: MARKUP}), Doomed(why=MARKUP).using(queue=MARKUP, lane=MARKUP))
        await jobs.enqueue(Note(), lane=MARKUP)
        pages = [await visit("/")]
    pages += [await visit(path) for path in ("/", "/jobs", "/lanes", "/schedules", *(f"/jobs/{id}" for id in ids))]
    pages += [await visit("/jobs", lane=MARKUP, notice=MARKUP), await visit("/jobs", 400, state=MARKUP)]
    for page in pages:
        assert "<img src=x onerror=alert(1)>" in page.text
        assert not page.values("onerror")


@pytest.mark.parametrize(
    "value",
    ["x" * 2_000_000, list(range(100_000)), [["y" * 1000] * 40] * 40, {"k" * 500_000: 1}],
    ids=["string", "list", "nested", "key"],
)
@only_sqlite
async def test_a_huge_payload_is_shortened_and_can_be_downloaded_whole(jobs, client, value):
    id = await jobs.enqueue(Note(value=value))
    page = await client.get(f"/jobs/{id}")
    assert "Shortened" in page.text
    assert len(page.content) < 200_000
    assert len((await client.get("/jobs")).content) < 10_000
    assert (await client.get(f"/jobs/{id}/payload.json")).json() == {"value": value}


async def test_a_row_edited_by_hand_is_still_shown(jobs, database, visit):
    id = await jobs.enqueue(Note())
    for payload, shown in [("not JSON", "not JSON"), (r'{"a": "\ud800"}', r"\ud800"), ('{"a": NaN}', "NaN")]:
        await database.execute(f"UPDATE {database.table('jobs')} SET payload = $1, progress = '[[], {{}}, 3]'", payload)
        assert shown in (await visit(f"/jobs/{id}")).text
        assert shown in (await visit("/jobs")).text


async def test_bad_addresses_get_a_page_that_names_the_cause(visit):
    for path, status, words in [
        ("/jobs?state=stuck", 400, "waiting, running, completed, cancelled, dead"),
        ("/jobs?after=-1", 400, "whole number"),
        ("/jobs?after=9999999999999999999", 400, "whole number"),
        ("/jobs?id=seven", 400, "'seven'"),
        ("/jobs?lane=%00", 400, "NUL"),
        ("/jobs?kind=" + "k" * 300, 400, "256 characters"),
        ("/lanes?after=%00", 400, "NUL"),
        ("/?period=week", 400, "1h, 6h, 24h"),
        ("/jobs/7", 404, "no job 7"),
        ("/jobs/9999999999999999999", 404, "no job 9999999999999999999"),
        ("/jobs/" + "9" * 5000, 404, "whole number"),
        ("/jobs/seven", 404, "'seven'"),
        ("/jobs/7/rights.json", 404, "Not Found"),
        ("/static/absent.js", 404, "Not Found"),
        ("/absent", 404, "Not Found"),
    ]:
        assert words in (await visit(path, status)).text


async def test_a_queue_that_is_not_connected_is_unavailable():
    async with client_of(dashboard(Jobs(), authorize=anyone)) as client:
        assert "Not connected" in Page(await client.get("/"), 503).text
