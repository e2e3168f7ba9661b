import asyncio
from uuid import UUID

import pytest

from asyncjobs import ConfigurationError, Context, Jobs, Principal, acting_as, current_principal
from tests.core.kit import INSERT_NOTE, Note, Once, complete, finished, run, run_all, working
from tests.features.kit import ACME, GLOBEX
from tests.support.marks import only_sqlite


def watch(jobs):
    """Handles `Note`, and gives a dict of the principal that each text ran for."""
    seen = {}

    @jobs.handler
    async def look(job: Note, ctx: Context):
        await asyncio.sleep(0)
        assert ctx.principal == current_principal()
        seen[job.text] = ctx.principal

    return seen


async def enqueue_as(jobs, principal, text):
    with acting_as(principal):
        return await jobs.enqueue(Note(text=text))


async def test_each_job_runs_for_whoever_enqueued_it_whatever_started_the_worker(jobs):
    seen = watch(jobs)
    principals = {"acme": ACME, "nobody": None, "empty": Principal(), "odd": Principal("'\n", " é ", {'"', "a,b"})}
    ids = await asyncio.gather(*(enqueue_as(jobs, principal, text) for text, principal in principals.items()))
    with acting_as(GLOBEX):
        await run_all(jobs)
    assert seen == principals
    record = await jobs.get(ids[0])
    assert (record.user_id, record.tenant) == ("ann", "acme")


def test_ids_are_kept_as_text():
    assert Principal(0, UUID(int=1), ["a"]) == Principal("0", "00000000-0000-0000-0000-000000000001", {"a"})


def test_a_nested_principal_carries_nothing_of_the_outer():
    with acting_as(ACME):
        with acting_as(Principal("bob")):
            assert current_principal() == Principal("bob", None, ())
        assert current_principal() == ACME
    assert current_principal() is None


async def test_jobs_enqueued_by_a_handler_inherit_unless_it_acts_as_another(jobs):
    seen = watch(jobs)

    @jobs.handler
    async def parent(job: Once, ctx: Context):
        await jobs.enqueue(Note(text="at once"))
        ctx.enqueue_on_commit(Note(text="on commit"))
        with acting_as(GLOBEX):
            ctx.enqueue_on_commit(Note(text="other"))

    with acting_as(ACME):
        await jobs.enqueue(Once())
    await run_all(jobs)
    assert seen == {"at once": ACME, "on commit": ACME, "other": GLOBEX}


@pytest.mark.parametrize(
    ("rights_now", "expected"),
    [
        ({"read", "admin"}, Principal("ann", "acme", {"read"})),
        ([], Principal("ann", "acme")),
        (None, Principal(None, "acme")),
    ],
)
async def test_rights_only_shrink(connect, rights_now, expected):
    asked = []

    async def load_rights(principal):
        asked.append(principal)
        return rights_now

    jobs = await connect(load_rights=load_rights)
    seen = watch(jobs)
    await enqueue_as(jobs, ACME, "ann")
    await enqueue_as(jobs, None, "nobody")
    await enqueue_as(jobs, tenant := Principal(tenant="acme"), "no user")
    await run_all(jobs)
    assert (seen, asked) == ({"ann": expected, "nobody": None, "no user": tenant}, [ACME])


async def test_a_follow_up_does_not_regain_a_right_that_its_parent_had_lost(connect):
    answers = iter([{"read"}, {"read", "write"}])

    async def load_rights(principal):
        return next(answers)

    jobs = await connect(load_rights=load_rights)
    seen = watch(jobs)

    @jobs.handler
    async def parent(job: Once, ctx: Context):
        ctx.enqueue_on_commit(Note(text="child"))

    with acting_as(ACME):
        await jobs.enqueue(Once())
    await run_all(jobs)
    assert seen["child"].rights == {"read"}


async def test_when_rights_cannot_be_loaded_the_attempt_fails_without_the_handler(connect):
    async def load_rights(principal):
        raise OSError("the directory is down")

    jobs = await connect(load_rights=load_rights, max_attempts=2)
    seen = watch(jobs)
    with acting_as(ACME):
        record = await run(jobs, Note(text="a"))
    assert (record.state, record.attempts, record.error, seen) == ("dead", 2, "OSError: the directory is down", {})


async def test_a_job_retried_by_someone_else_keeps_its_principal(jobs):
    seen = watch(jobs)
    job_id = await enqueue_as(jobs, ACME, "a")
    with acting_as(Principal("operator", rights={"admin"})):
        await jobs.cancel(job_id)
        await jobs.retry(job_id)
    async with working(jobs):
        await finished(jobs, job_id)
    assert seen == {"a": ACME}


@only_sqlite
async def test_an_app_with_session_settings_still_runs_on_sqlite(connect, notes):
    jobs = await connect(session_settings=lambda principal: {"app.tenant": principal.tenant})

    async def body(ctx):
        ctx.db.add(INSERT_NOTE, await ctx.db.fetchval("SELECT 'read'"))

    with acting_as(ACME):
        async with jobs.transaction() as tx:
            await tx.execute(INSERT_NOTE, "request")
        await complete(jobs, body)
    assert await notes() == ["request", "read"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Principal(rights="billing:write"), "rights"),
        (lambda: Principal(rights={1}), "rights"),
        (lambda: Principal(tenant=""), "tenant"),
        (lambda: Principal(user_id=1.5), "user_id"),
        (lambda: acting_as("ann").__enter__(), "Principal"),
        (lambda: Jobs(load_rights={"read"}), "load_rights"),
        (lambda: Jobs(session_settings={"app.tenant": "acme"}), "session_settings"),
    ],
)
def test_bad_input_is_refused_by_name(make, cause):
    with pytest.raises(ConfigurationError, match=cause):
        make()
