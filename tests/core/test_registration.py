import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import pydantic
import pytest

from asyncjobs import ConfigurationError, Context, Handlers, Job, Jobs
from tests.core.kit import Note, finished, run, run_all, working, write_note


class Billing:
    class Charge(Job):
        pass


class Shipment(Job, kind="ship", aliases=["send"], lane=lambda job: job.customer, queue="post", max_attempts=2):
    customer: int


class Express(Shipment):
    pass


def test_a_job_is_frozen():
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        Note(text="a").text = "b"


def test_an_unknown_field_is_an_error():
    with pytest.raises(pydantic.ValidationError, match="colour"):
        Note(text="a", colour="red")


async def test_the_kind_is_the_qualified_name_unless_the_class_sets_one(jobs):
    await jobs.enqueue_many([Note(text="a"), Billing.Charge(), Shipment(customer=1)])
    assert [record.kind for record in await jobs.find()] == ["Note", "Billing.Charge", "ship"]


async def test_a_subclass_inherits_options_but_not_kind_or_aliases(jobs):
    @jobs.handler
    async def ship(job: Shipment):
        pass

    @jobs.handler
    async def lose(job: Express):
        raise ValueError("lost")

    record = await run(jobs, Express(customer=42))
    assert (record.kind, record.lane, record.queue, record.attempts) == ("Express", "42", "post", 2)


async def test_a_subclass_inherits_job_control_and_may_lift_it(jobs):
    class Urgent(Job, priority=7, expires=600, timeout=0.01, max_attempts=1):
        pass

    class Heir(Urgent):
        pass

    class Relaxed(Urgent, expires=None, timeout=None):
        pass

    @jobs.handler
    async def dawdle(job: Heir | Relaxed):
        await asyncio.sleep(60 if isinstance(job, Heir) else 0.05)

    ids = await jobs.enqueue_many([Heir(), Relaxed()])
    assert [(record.priority, record.expires_at is None) for record in await jobs.find()] == [(7, False), (7, True)]
    async with working(jobs):
        heir, relaxed = await finished(jobs, *ids)
    assert (heir.state, heir.error.partition(":")[0], relaxed.state) == ("dead", "TimeoutError", "completed")


async def test_options_of_the_call_win_over_those_of_the_class(jobs):
    record = await jobs.get(await jobs.enqueue(Shipment(customer=1), lane="other", queue="courier"))
    assert (record.lane, record.queue) == ("other", "courier")


async def test_a_renamed_type_runs_the_jobs_of_its_old_kind(connect):
    old, new = await connect(), await connect()

    class Send(Job, kind="send"):
        customer: int

    @new.handler
    async def ship(job: Shipment):
        return repr(job)

    job_id = await old.enqueue(Send(customer=5))
    await run_all(new)
    assert (await old.get(job_id)).result == "Shipment(customer=5)"


async def test_options_never_clash_with_fields_of_the_same_name(jobs):
    class Awkward(Job, kind="awkward", lane=lambda job: "real lane", queue="real queue", priority=1, timeout=60):
        kind: str
        aliases: str
        lane: str
        queue: str
        priority: str
        max_attempts: str
        timeout: str

    @jobs.handler
    async def echo(job: Awkward):
        return dict(job)

    fields = {name: f"my {name}" for name in Awkward.model_fields}
    record = await run(jobs, Awkward(**fields))
    assert (record.kind, record.lane, record.queue) == ("awkward", "real lane", "real queue")
    assert record.payload == record.result == fields


@pytest.mark.parametrize(
    ("option", "value"),
    [("kind", ""), ("kind", "k" * 257), ("queue", "q" * 257), ("max_attempts", 0), ("timeout", -1), ("priority", 11)],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_class_option_is_refused_by_name(option, value):
    with pytest.raises(ConfigurationError, match=option):

        class Bad(Job, **{option: value}):
            pass


def test_a_misspelt_class_option_is_refused_by_name():
    with pytest.raises((ConfigurationError, TypeError), match="max_atempts"):

        class Bad(Job, max_atempts=3):
            pass


@pytest.mark.parametrize("options", [{"kind": "Note"}, {"aliases": ["Note"]}], ids=["kind", "alias"])
def test_two_types_with_one_kind_are_refused(options):
    class Impostor(Job, **options):
        pass

    async def handle(job: Impostor):
        pass

    jobs = Jobs()
    jobs.handler(write_note)
    with pytest.raises(ConfigurationError, match="Impostor") as refusal:
        jobs.handler(handle)
    assert "Note" in str(refusal.value)


def test_two_handlers_for_one_type_are_refused():
    async def rival(job: Note):
        pass

    jobs = Jobs()
    jobs.handler(write_note)
    with pytest.raises(ConfigurationError, match="write_note"):
        jobs.handler(rival)


def test_a_handler_that_is_not_async_is_refused():
    def blocking(job: Note):
        pass

    with pytest.raises(ConfigurationError, match="async def"):
        Jobs().handler(blocking)


async def without_parameters():
    pass


async def without_annotation(job):
    pass


async def with_another_type(job: dict):
    pass


async def with_too_many_parameters(job: Note, ctx: Context, extra: int):
    pass


@pytest.mark.parametrize(
    "handler", [without_parameters, without_annotation, with_another_type, with_too_many_parameters]
)
def test_a_handler_that_cannot_be_called_with_a_job_is_refused_by_name(handler):
    with pytest.raises(ConfigurationError, match=handler.__name__):
        Jobs().handler(handler)


class Opaque:
    pass


@pytest.mark.parametrize("annotation", [Opaque, Callable[[], None]], ids=["arbitrary class", "callable"])
def test_a_type_that_cannot_be_rebuilt_from_its_row_is_refused(annotation):
    with pytest.raises(ConfigurationError, match="Unstorable"):

        class Unstorable(Job):
            model_config = pydantic.ConfigDict(arbitrary_types_allowed=True)
            value: annotation

        @Jobs().handler
        async def handle(job: Unstorable):
            pass


async def test_the_decorator_returns_the_function_and_ctx_is_optional(jobs):
    async def shout(job: "Note"):
        return job.text.upper()

    assert jobs.handler(shout) is shout
    assert (await run(jobs, Note(text="a"))).result == "A"


async def test_included_handlers_run(jobs, notes):
    handlers = Handlers()
    handlers.handler(write_note)
    jobs.include(handlers)
    await run(jobs, Note(text="a"))
    assert await notes() == ["a"]


def test_including_a_second_handler_for_a_type_is_refused():
    jobs, handlers = Jobs(), Handlers()
    jobs.handler(write_note)

    @handlers.handler
    async def rival(job: Note):
        pass

    with pytest.raises(ConfigurationError, match="Note"):
        jobs.include(handlers)


async def test_handlers_get_the_workers_state(jobs):
    @dataclass
    class Deps:
        outbox: list[str]

    @jobs.handler
    async def send(job: Note, ctx: Context[Deps]):
        ctx.state.outbox.append(job.text)

    deps = Deps(outbox=[])
    await jobs.enqueue(Note(text="a"))
    await run_all(jobs, state=deps)
    assert deps.outbox == ["a"]
