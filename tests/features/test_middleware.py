import asyncio
from contextvars import ContextVar

import pytest

from asyncjobs import CancelJob, ConfigurationError, Job, Jobs, acting_as, current_principal
from tests.core.kit import INSERT_NOTE, Note, Once, attempt, run, write_note
from tests.features.kit import ACME, Doomed, fail


async def test_the_first_registered_is_outermost_and_results_pass_through(jobs):
    path = ContextVar("path", default="")

    def layer(name):
        async def middleware(job, ctx, call_next):
            path.set(f"{path.get()}{name}>")
            return f"{await call_next()}<{name}"

        return middleware

    jobs.middleware(layer("outer"))
    jobs.middleware(layer("inner"))

    @jobs.handler
    async def without_context(job: Once):
        return path.get()

    assert (await run(jobs, Once())).result == "outer>inner><inner<outer"


async def test_middleware_shares_the_jobs_principal_and_unit_of_work(jobs, notes):
    jobs.handler(write_note)

    @jobs.middleware
    async def audit(job, ctx, call_next):
        await call_next()
        ctx.db.add(INSERT_NOTE, f"{current_principal().user_id} wrote {job.text}")

    with acting_as(ACME):
        await run(jobs, Note(text="a"))
    assert await notes() == ["a", "ann wrote a"]


async def test_middleware_sees_the_handlers_error_and_can_choose_the_outcome(jobs):
    jobs.handler(fail)

    @jobs.middleware
    async def give_up(job, ctx, call_next):
        try:
            return await call_next()
        except ValueError as error:
            raise CancelJob(f"gave up: {error}") from error

    record = await run(jobs, Doomed())
    assert (record.state, record.error) == ("cancelled", "gave up: no luck")


async def test_middleware_that_raises_after_the_handler_discards_its_changes(jobs, notes):
    @jobs.middleware
    async def veto(job, ctx, call_next):
        await call_next()
        raise PermissionError

    async def body(ctx):
        await ctx.db.execute(INSERT_NOTE, "a")

    assert ((await attempt(jobs, body)).error, await notes()) == ("PermissionError", [])


async def test_the_timeout_covers_middleware(jobs):
    class Brief(Job, timeout=0.02, max_attempts=1):
        pass

    @jobs.handler
    async def brief(job: Brief):
        pass

    @jobs.middleware
    async def stuck(job, ctx, call_next):
        await asyncio.Event().wait()

    assert "TimeoutError" in (await run(jobs, Brief())).error


async def _without_call_next(job, ctx):
    pass


@pytest.mark.parametrize(
    ("function", "cause"), [(lambda job, ctx, go: go(), "async def"), (_without_call_next, "call_next")]
)
def test_middleware_that_cannot_be_called_is_refused(function, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Jobs().middleware(function)
