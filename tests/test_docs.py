"""Runs the ```python blocks of README.md and of each page in docs/.

A page's blocks run in order as one script, in an empty folder, and may `await` at the top level. Any
`async def test_…()` that they define is then run too. ASYNCJOBS_DATABASE names an SQLite file, or an empty PostgreSQL
database for a block that follows the line `<!-- postgres -->`. A fragment that cannot run is fenced as ```py.
"""

import pytest

from tests.support import pages
from tests.support.processes import ROOT

PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if pages.examples(page)]


@pytest.fixture
def run_page(request, spawn, tmp_path):
    def run_page(page):
        needs_postgres = any(example.needs_postgres for example in pages.examples(page))
        url = [request.getfixturevalue("postgres").url] if needs_postgres else []
        return spawn("-m", pages.__name__, page, *url, cwd=tmp_path)

    return run_page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
async def test_the_examples_run(run_page, page):
    process = run_page(page)
    assert await process.wait(timeout=60) == 0, process.log


async def test_a_wrong_example_fails_at_its_line(run_page, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nimport asyncio\n```\nText.\n```python\nassert await asyncio.sleep(0)\n```\n")
    process = run_page(page)
    assert await process.wait() == 1
    assert 'page.md", line 6' in process.log
    assert "AssertionError" in process.log
