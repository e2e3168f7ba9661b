import asyncio
import logging
from collections import Counter

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from asyncjobs import CancelJob, Context, Job
from tests.core.kit import (
    INSERT_NOTE,
    Held,
    Note,
    Once,
    attempt,
    finished,
    lose_lease,
    run,
    run_all,
    working,
    write_note,
)
from tests.features.kit import Doomed, fail
from tests.support.waiting import eventually


class Sdk:
    """OpenTelemetry's SDK, collecting in memory."""

    def __init__(self):
        self._reader, self._exporter = InMemoryMetricReader(), InMemorySpanExporter()
        self.meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self.tracers.get_tracer("app").start_as_current_span

    def spans(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]

    def points(self, prefix=""):
        data = self._reader.get_metrics_data()
        metrics = data.resource_metrics[0].scope_metrics[0].metrics if data else []
        return [(m.name, point) for m in metrics if m.name.startswith(prefix) for point in m.data.data_points]

    def counts(self):
        counts = Counter()
        for name, point in self.points("asyncjobs.jobs."):
            counts[name.rpartition(".")[2]] += point.value
        return counts


@pytest.fixture
def sdk():
    return Sdk()


@pytest.fixture
async def jobs(connect, sdk):
    return await connect(tracer_provider=sdk.tracers, meter_provider=sdk.meters, max_attempts=2)


async def test_each_outcome_is_counted(jobs, sdk):
    @jobs.handler
    async def obey(job: Note, ctx: Context):
        for _ in range(2):
            ctx.enqueue_on_commit(Once(), unless_waiting=True)
        if job.text != "complete":
            raise CancelJob if job.text == "cancel" else ValueError

    *ids, _ = await jobs.enqueue_many([Note(text=t) for t in ("complete", "cancel", "die", "die")], unless_waiting=True)
    async with working(jobs):
        await finished(jobs, *ids)
    assert sdk.counts() == {"enqueued": 4, "completed": 1, "cancelled": 1, "failed": 2, "dead": 1}


async def test_interruptions_and_lost_leases_are_counted(database, jobs, gate, sdk):
    await lose_lease(database, await jobs.enqueue(Held(name="a")))
    async with working(jobs):
        await gate.reached_by("a")
    assert sdk.counts() == {"enqueued": 1, "lost_lease": 1, "failed": 1, "interrupted": 1}


async def test_histograms_have_the_seconds_waited_and_run(jobs, sdk):
    @jobs.handler
    async def nap(job: Once):
        await asyncio.sleep(0.05)

    await jobs.enqueue(Once())
    await asyncio.sleep(0.1)
    await run_all(jobs)
    points = dict(sdk.points())
    waited, ran = points["asyncjobs.job.wait.duration"], points["messaging.process.duration"]
    assert (waited.count, ran.count) == (1, 1)
    assert 0.09 < waited.sum < 30
    assert 0.04 < ran.sum < 30


async def test_gauges_show_the_backlog_while_a_worker_runs(jobs, sdk):
    await jobs.enqueue_many([Once(), Once(), Once().using(delay=3600)], queue="mail")
    async with working(jobs):
        sizes = await eventually(lambda: sdk.points("asyncjobs.backlog.jobs"))
        ((_, age),) = sdk.points("asyncjobs.backlog.age")
    by_state = {point.attributes["asyncjobs.state"]: point.value for _, point in sizes}
    assert by_state == {"waiting": 3, "due": 2, "running": 0, "dead": 0}
    assert (age.value > 0, age.attributes["messaging.destination.name"]) == (True, "mail")
    assert sdk.points("asyncjobs.backlog") == []


async def test_metrics_are_labelled_by_kind_and_queue_and_never_by_id_or_lane(jobs, notes, sdk):
    jobs.handler(write_note)
    await jobs.enqueue_many(Note(text=str(n)).using(lane=n, queue="mail") for n in range(5))
    await run_all(jobs)
    points = sdk.points()
    assert len(points) == len(dict(points)) >= 6
    for _, point in points:
        assert (point.attributes["asyncjobs.kind"], point.attributes["messaging.destination.name"]) == ("Note", "mail")


async def test_a_jobs_span_is_a_root_linked_to_the_span_that_enqueued_it(jobs, sdk):
    @jobs.handler
    async def traced(job: Once):
        with sdk.span("inside"):
            pass

    with sdk.span("request") as request:
        job_id = await jobs.enqueue(Once())
    with sdk.span("start-up"):
        await run_all(jobs)
    (send,), (process,), (inside,) = map(sdk.spans, ("send default", "process default", "inside"))
    assert (send.kind, send.parent) == (SpanKind.PRODUCER, request.context)
    assert (process.kind, process.parent, inside.parent) == (SpanKind.CONSUMER, None, process.context)
    assert [link.context.span_id for link in process.links] == [request.context.span_id]
    assert (process.attributes["messaging.message.id"], process.status.is_ok) == (str(job_id), True)


async def test_without_a_span_of_the_apps_a_job_links_to_its_send_and_a_follow_up_to_its_parent(jobs, notes, sdk):
    jobs.handler(write_note)

    @jobs.handler
    async def parent(job: Once, ctx: Context):
        ctx.enqueue_on_commit(Note(text="a"))

    await jobs.enqueue(Once())
    await run_all(jobs)
    (send,), (first, second) = map(sdk.spans, ("send default", "process default"))
    assert [span.links[0].context.span_id for span in (first, second)] == [send.context.span_id, first.context.span_id]


async def test_a_failed_span_has_the_errors_type_and_not_its_text(jobs, sdk):
    jobs.handler(fail)
    await run(jobs, Doomed())
    (span,) = sdk.spans("process default")
    assert (span.status.status_code, span.attributes["error.type"]) == (StatusCode.ERROR, "ValueError")
    assert "no luck" not in span.to_json()


async def test_an_attempt_that_fails_in_its_commit_is_counted_as_failed(jobs, notes, sdk):
    async def body(ctx):
        ctx.db.add(INSERT_NOTE, None)

    await attempt(jobs, body)
    assert sdk.counts() == {"enqueued": 1, "failed": 1, "dead": 1}


async def test_log_records_carry_the_job_as_fields_and_never_its_payload(jobs, caplog):
    class Secret(Job, queue="vault"):
        password: str

    @jobs.handler
    async def refuse(job: Secret):
        raise ValueError("two\nlines")

    with caplog.at_level(logging.DEBUG, "asyncjobs"):
        record = await run(jobs, Secret(password="hunter2"))
    assert [(r.name, r.levelname, r.job_id, r.kind, r.attempt, r.queue) for r in caplog.records] == [
        ("asyncjobs", level, record.id, record.kind, attempt, "vault")
        for attempt, level in [(1, "WARNING"), (2, "ERROR")]
    ]
    assert "hunter2" not in caplog.text
    assert "ValueError: two\\nlines" in caplog.text
