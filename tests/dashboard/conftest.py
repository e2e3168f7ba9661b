import pytest

from asyncjobs.dashboard import dashboard
from tests.dashboard.kit import Page, anyone, client_of, handle


@pytest.fixture
def jobs(jobs):
    handle(jobs)
    return jobs


@pytest.fixture
async def client(jobs):
    async with client_of(dashboard(jobs, authorize=anyone)) as client:
        yield client


@pytest.fixture
def visit(client):
    async def visit(path, status=200, **query):
        return Page(await client.get(path, params=query or None), status)

    return visit


@pytest.fixture
def press(client):
    """`await press(page, label)` gives the page that the button leads to."""

    async def press(page, label):
        return Page(await client.post(page.buttons[label], headers={"sec-fetch-site": "same-origin"}))

    return press
