"""What only a browser can show: the scripts, the styles and the content security policy."""

import asyncio
import shutil
from contextlib import suppress

import pytest
from playwright.async_api import async_playwright, expect

from asyncjobs import daily
from asyncjobs.dashboard.server import serve
from tests.dashboard.kit import MARKUP, Doomed, Note, finish
from tests.support.marks import only_sqlite
from tests.support.waiting import PATIENCE, soon

pytestmark = [pytest.mark.browser, only_sqlite]

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
async def page(jobs):
    """At the overview. A script error or a breach of the policy fails the test."""
    link, problems = asyncio.Future(), []
    server = asyncio.create_task(serve(jobs, port=0, announce=link.set_result))
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = await browser.new_page(base_url=await soon(link))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        await page.goto(link.result())
        yield page
        await browser.close()
    server.cancel()
    with suppress(asyncio.CancelledError):
        await server
    assert not problems


async def test_a_job_is_found_retried_followed_and_deleted_by_keyboard(jobs, page):
    (id,) = await finish(jobs, Doomed(why=MARKUP))
    await page.keyboard.type(f"/{id}\n")
    await page.wait_for_url(f"/jobs/{id}")
    await expect(page.locator("#error")).to_have_text(f"RuntimeError: {MARKUP}")

    await page.get_by_role("button", name="Retry").press("Enter")
    await expect(page.get_by_role("status")).to_have_text("The job is due now.")
    await page.wait_for_url(f"/jobs/{id}")

    # A refresh keeps what the reader has opened and focused.
    await page.get_by_text("Attempt 1").locator("..").press("Enter")
    await jobs.cancel(id)
    await expect(page.locator("h1 .badge")).to_have_text("cancelled")
    await expect(page.locator("#failure-1 pre")).to_be_visible()
    await expect(page.locator("#failure-1 summary")).to_be_focused()

    page.once("dialog", lambda dialog: dialog.dismiss())
    await page.get_by_role("button", name="Delete").press("Enter")
    assert await jobs.get(id)
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Delete").press("Enter")
    await expect(page.get_by_role("status")).to_have_text("The job is deleted.")
    assert await jobs.get(id) is None


async def test_rows_stay_put_under_the_pointer(jobs, page):
    await finish(jobs, Doomed())
    await page.goto("/jobs")
    await page.get_by_role("button", name="Retry").hover()
    await jobs.enqueue(Note(value=2**70 + 1))
    await expect(page.locator("#live")).to_have_text("Held")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.mouse.move(0, 0)
    await expect(page.locator("tbody tr").first).to_contain_text(str(2**70 + 1))


async def test_long_names_fit_every_width_and_the_theme_is_remembered(jobs, page):
    long = "W" * 256
    jobs.schedule(Note(), daily("03:00"), name=long)
    (id,) = await finish(jobs, Doomed(why=long).using(queue=long, lane=long))
    await jobs.enqueue(Note(), queue=long, lane=long)
    overflowing = "[document.documentElement, ...document.querySelectorAll('.card')]"
    overflowing += ".filter(each => each.scrollWidth > each.clientWidth).length"
    for path in ("/", "/jobs", f"/jobs/{id}", "/lanes", "/schedules"):
        await page.goto(path)
        for width in (320, 900, 1280):
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate(overflowing) == 0, (path, width)

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light
    await page.get_by_role("button", name="Switch between light and dark").click()
    await page.reload()
    assert await page.evaluate(background) == light
