"""Who gets in, and where the dashboard can be mounted."""

import pytest
from fastapi import FastAPI, HTTPException
from starlette.responses import Response

from asyncjobs import ConfigurationError, Jobs, daily
from asyncjobs.dashboard import dashboard
from tests.dashboard.kit import Note, Page, anyone, client_of
from tests.support.marks import only_sqlite


def test_authorize_is_required_and_must_be_async():
    with pytest.raises(TypeError, match="authorize"):
        dashboard(Jobs())
    for authorize in (None, True, lambda request: True):
        with pytest.raises(ConfigurationError, match="authorize must be an async function"):
            dashboard(Jobs(), authorize=authorize)


@only_sqlite
async def test_a_refusal_is_a_403_at_every_address(jobs):
    class Nobody:
        async def __call__(self, request):
            return False

    id = await jobs.enqueue(Note())
    async with client_of(dashboard(jobs, authorize=Nobody())) as client:
        for path in ("/", "/jobs", f"/jobs/{id}", f"/jobs/{id}/payload.json", "/static/live.js", "/absent"):
            assert (await client.get(path)).status_code == 403
        assert (await client.post(f"/jobs/{id}/delete")).status_code == 403
    assert await jobs.get(id)


async def test_an_answer_that_is_merely_truthy_lets_nobody_in():
    async def mistaken(request):
        return Response(status_code=403)

    async with client_of(dashboard(Jobs(), authorize=mistaken)) as client:
        with pytest.raises(ConfigurationError, match="must return a bool, not Response"):
            await client.get("/")


async def test_authorize_sees_the_host_app_and_can_send_people_to_sign_in():
    async def sign_in(request):
        raise HTTPException(303, headers={"location": request.app.state.sign_in})

    app = FastAPI()
    app.state.sign_in = "/sign-in"
    app.mount("/queue", dashboard(Jobs(), authorize=sign_in))
    async with client_of(app) as client:
        assert (await client.get("/queue/")).url.path == "/sign-in"


@only_sqlite
async def test_changes_need_a_post_from_the_same_origin(jobs, client):
    id = await jobs.enqueue(Note())
    assert (await client.get(f"/jobs/{id}/delete")).status_code == 405
    for headers in [
        {"sec-fetch-site": "cross-site", "origin": "http://localhost"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://other.example"},
        {"origin": "http://localhost:8000"},
        {"origin": "null"},
        {"referer": "http://other.example/localhost"},
    ]:
        assert (await client.post(f"/jobs/{id}/delete", headers=headers)).status_code == 403
    assert await jobs.get(id)
    # The second is behind a proxy that has changed the Host header.
    for headers in [{"origin": "https://localhost"}, {"sec-fetch-site": "same-origin", "origin": "https://a.example"}]:
        assert (await client.post(f"/jobs/{id}/retry", headers=headers)).status_code == 200


@only_sqlite
async def test_pages_allow_nothing_inline_or_foreign_and_are_not_stored(client):
    for path in ("/", "/absent"):
        headers = (await client.get(path)).headers
        sources = {word for rule in headers["content-security-policy"].split(";") for word in rule.split()[1:]}
        assert sources == {"'self'", "'none'"}
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("mount", "root_path", "prefix"),
    [
        ("/admin/jobs", "", "/admin/jobs"),
        ("/jobs", "", "/jobs"),
        ("/", "", ""),
        ("/{id}/queue", "", "/caf%C3%A9%20one/queue"),
        ("/queue", "/api", "/api/queue"),
    ],
)
@only_sqlite
async def test_every_link_works_under_a_prefix(jobs, mount, root_path, prefix):
    jobs.schedule(Note(), daily("03:00"))
    id = await jobs.enqueue(Note(), lane="a")
    app = FastAPI()
    app.mount(mount, dashboard(jobs, authorize=anyone))
    async with client_of(app, root_path=root_path) as client:
        pages = [Page(await client.get(prefix + path)) for path in ("", "/jobs", f"/jobs/{id}", "/lanes", "/schedules")]
        for address in {address for page in pages for address in page.values("href", "src")} - {"#main"}:
            assert address.startswith(f"{prefix}/")
            assert (await client.get(address)).status_code == 200
        for address in [address for page in pages for address in page.buttons.values()]:
            response = await client.post(address)
            assert response.status_code == 200
            assert response.url.raw_path.decode().startswith(f"{prefix}/")


@only_sqlite
@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
async def test_it_works_behind_a_proxy_that_strips_fastapis_root_path(jobs):
    app = FastAPI(root_path="/api")
    app.mount("/queue", dashboard(jobs, authorize=anyone))
    async with client_of(app) as client:
        assert "/api/queue/lanes" in Page(await client.get("/queue/jobs")).values("href")
        assert (await client.get("/queue/static/live.js")).status_code == 200
