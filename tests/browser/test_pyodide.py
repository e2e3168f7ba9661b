"""Runs each check of in_page.py under Pyodide, all in one page."""

import re
from pathlib import Path

import pytest
import pytest_asyncio

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(300)]

SOURCE = Path(__file__).with_name("in_page.py").read_text()
START = """async (source) => {
    const pyodide = await (await import("/python.js")).startPython();
    pyodide.FS.writeFile("in_page.py", source);
    globalThis.checks = pyodide.pyimport("in_page");
}"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page(launch, origin, tmp_path_factory):
    async with await launch(tmp_path_factory.mktemp("profile")) as browser:
        page = await browser.new_page()
        await page.goto(f"{origin}/contents.txt")
        await page.evaluate(START, SOURCE)
        yield page


@pytest.mark.parametrize("check", re.findall(r"^async def check_(\w+)", SOURCE, re.MULTILINE))
async def test_in_the_page(page, check):
    await page.evaluate("async (name) => { await checks.run(name) }", check)
