"""The page in docs/browser, used as a visitor would."""

import pytest
import pytest_asyncio
from playwright.async_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(300)]


@pytest_asyncio.fixture(loop_scope="module")
async def browser(launch, tmp_path):
    async with await launch(tmp_path) as browser:
        yield browser


async def visit(browser, origin, status="Ready."):
    tab = await browser.new_page()
    await tab.goto(origin)
    await expect(tab.get_by_role("status")).not_to_contain_text("Starting")
    await expect(tab.get_by_role("status")).to_contain_text(status, timeout=1000)
    return tab


async def enqueue(tab, id, text, *, delay=0, stall=False):
    await tab.get_by_label("Text").fill(text)
    await tab.get_by_label("Due in").fill(str(delay))
    await tab.get_by_label("Stall").set_checked(stall)
    await tab.get_by_role("button", name="Enqueue").click()
    await expect(tab.get_by_role("status")).to_have_text(f"Job {id} is stored.")


def lines(tab, name):
    return expect(tab.locator(f"#{name} li"))


async def test_jobs_outlive_a_reload_and_a_second_tab_is_refused(browser, origin):
    tab = await visit(browser, origin)
    await enqueue(tab, 1, "<b>now</b>")
    await lines(tab, "delivered").to_have_text(["<b>now</b> (attempt 1)"])

    second = await visit(browser, origin, "browser://reminders is already open, in another tab")
    await expect(second.get_by_role("button", name="Enqueue")).to_be_disabled()
    await second.close()

    await enqueue(tab, 2, "tomorrow", delay=86400)
    await enqueue(tab, 3, "later", delay=3600)
    # The next page's clock is an hour ahead, so the job cannot have run before the reload.
    await tab.add_init_script("const { now } = Date; Date.now = () => now() + 3600_000")
    await tab.reload()
    await lines(tab, "jobs").to_have_text(["Job 3: completed", "Job 2: waiting", "Job 1: completed"])
    await lines(tab, "delivered").to_have_text(["later (attempt 1)", "<b>now</b> (attempt 1)"])


async def test_a_job_whose_tab_was_closed_runs_again_and_writes_once(launch, tmp_path, origin):
    async with await launch(tmp_path) as browser:
        tab = await visit(browser, origin)
        await enqueue(tab, 1, "slow", stall=True)
        await lines(tab, "jobs").to_have_text(["Job 1: running"])
        await tab.close()

    async with await launch(tmp_path) as browser:
        tab = await visit(browser, origin)
        await lines(tab, "jobs").to_have_text(["Job 1: completed"])
        await lines(tab, "delivered").to_have_text(["slow (attempt 2)"])
