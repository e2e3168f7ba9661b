"""The small app that these tests run: notes to write, and jobs that wait at a gate."""

import asyncio
from collections import defaultdict

from asyncjobs import Context, Job
from tests.support.waiting import PATIENCE, eventually

INSERT_NOTE = "INSERT INTO notes (text) VALUES ($1)"
COUNT_NOTES = "SELECT count(*) FROM notes"
# Loading plpgsql adds settings of its own to a connection.
SESSION_SETTINGS = "SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'"


class Note(Job):
    text: str


class Held(Job):
    name: str


class Once(Job, max_attempts=1):
    pass


async def write_note(job: Note, ctx: Context):
    ctx.db.add(INSERT_NOTE, job.text)


class Gate:
    """The handler of `Held`: each job stays running until the test opens the gate for it."""

    def __init__(self, jobs):
        self.started = []
        self.cancelled = []
        self._doors = defaultdict(asyncio.Event)

        @jobs.handler
        async def hold(job: Held, ctx: Context):
            self.started.append(job.name)
            ctx.db.add(INSERT_NOTE, job.name)
            try:
                await self._doors[job.name].wait()
            except asyncio.CancelledError:
                self.cancelled.append(job.name)
                raise

    def open(self, *names):
        for name in names:
            self._doors[name].set()

    async def reached_by(self, *names):
        await eventually(lambda: set(names) <= set(self.started))


class Undo(Exception):
    """Raised to roll a transaction back."""


def working(jobs, **options):
    """A worker that does not wait for its handlers when the block ends, so a failed test cannot hang."""
    return jobs.worker(shutdown_grace=0, **options)


async def finished(jobs, *ids):
    """The finished records of these jobs."""
    return [await jobs.wait(job_id, timeout=PATIENCE) for job_id in ids]


async def run(jobs, job, **options):
    """Enqueue a job, run a worker until it has finished, and return its record."""
    job_id = await jobs.enqueue(job, **options)
    async with working(jobs):
        return await jobs.wait(job_id, timeout=PATIENCE)


async def run_all(jobs, **options):
    """Run a worker until nothing is due or running."""
    async with working(jobs, **options) as worker, asyncio.timeout(PATIENCE):
        await worker.drain()


async def attempt(jobs, body, **options):
    """Run `await body(ctx)` as a job with one attempt, and return its record."""

    @jobs.handler
    async def once(job: Once, ctx: Context):
        return await body(ctx)

    return await run(jobs, Once(), **options)


async def complete(jobs, body, **options):
    """Like `attempt`, for a body that must succeed, its own assertions included."""
    record = await attempt(jobs, body, **options)
    assert record.state == "completed", record.error
    return record


async def lose_lease(database, job_id):
    """Make a job look claimed by another worker that died long ago."""
    long_ago = "to_timestamp(1)" if database.dialect == "postgres" else "1"
    await database.execute(
        f"UPDATE {database.table('jobs')} SET token = -id, leased_until = {long_ago} WHERE id = $1", job_id
    )


async def refuse_lane(database, lane):
    """Make the database itself refuse the rows of one lane."""
    table = database.table("jobs")
    if database.dialect == "postgres":
        await database.execute(f"ALTER TABLE {table} ADD CONSTRAINT refused CHECK (lane <> '{lane}')")
    else:
        await database.execute(
            f"CREATE TRIGGER refuse BEFORE INSERT ON {table} WHEN new.lane = '{lane}' "
            "BEGIN SELECT raise(ABORT, 'refused'); END"
        )


async def texts(jobs):
    """The text of every `Note` job, by id."""
    return [record.payload["text"] for record in await jobs.find(kind="Note")]


async def enqueue_when(event, jobs):
    await event.wait()
    return await jobs.enqueue(Note(text="late"))


def statements_of(jobs, monkeypatch):
    """A list that grows by the name of each statement that this queue runs from now on."""
    names, catalog = [], jobs._app.store.driver.catalog
    render = catalog.render

    def counting(name, params):
        names.append(name)
        return render(name, params)

    monkeypatch.setattr(catalog, "render", counting)
    return names
