"""Jobs in each state, and a reader of pages."""

from html.parser import HTMLParser
from typing import Any

import httpx

from asyncjobs import Job

MARKUP = "<img src=x onerror=alert(1)>\"'</pre></title>{{7*7}}"


class Note(Job):
    value: Any = None


class Doomed(Job, max_attempts=2):
    why: str = "out of paper"


async def anyone(request):
    return True


def client_of(app, **transport):
    transport = httpx.ASGITransport(app, **transport)
    return httpx.AsyncClient(transport=transport, base_url="http://localhost", follow_redirects=True)


def handle(jobs):
    @jobs.handler
    async def note(job: Note):
        return {"echo": job.value}

    @jobs.handler
    async def doomed(job: Doomed):
        raise RuntimeError(job.why)


async def finish(jobs, *items):
    """Run them to their ends, and return their ids."""
    async with jobs.worker():
        ids = await jobs.enqueue_many(items)
        for id in ids:
            await jobs.wait(id, timeout=30)
    return ids


class Page(HTMLParser):
    """What a browser would make of a response."""

    def __init__(self, response, status=200):
        super().__init__()
        assert response.status_code == status, response.text
        self.elements, self._texts = [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)

    def values(self, *names):
        return [attributes[name] for _, attributes in self.elements for name in names if name in attributes]

    @property
    def job_ids(self):
        return [int(id[4:]) for id in self.values("id") if id.startswith("job-")]

    @property
    def next(self):
        return next((each["href"] for _, each in self.elements if each.get("rel") == "next"), None)

    @property
    def buttons(self):
        """Each button that changes something, by its label, with the address that it posts to."""
        pairs = zip(self.elements, self.elements[1:], strict=False)
        return {
            button["aria-label"]: form["action"] for (_, form), (_, button) in pairs if form.get("method") == "post"
        }
