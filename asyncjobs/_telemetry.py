"""Metrics and traces through the OpenTelemetry API. With no SDK, nothing is done for each job."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Protocol

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation
from opentelemetry.trace import Link, SpanKind, StatusCode, Tracer, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from asyncjobs._records import QueueStats

_EVENTS = {
    "enqueued": "Jobs written to the queue",
    "completed": "Jobs that completed",
    "cancelled": "Runs that ended as cancelled",
    "failed": "Failed attempts, the last one included",
    "dead": "Jobs that used up their attempts",
    "interrupted": "Runs that were handed back unfinished",
    "lost_lease": "Leases that ended before their run did",
}
_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_PROPAGATOR = TraceContextTextMapPropagator()


class Labelled(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def queue(self) -> str: ...


class Instruments:
    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter("asyncjobs")
        self._events = {
            event: meter.create_counter(f"asyncjobs.jobs.{event}", "{job}", text) for event, text in _EVENTS.items()
        }
        self._sent = meter.create_counter("messaging.client.sent.messages", "{message}", "Jobs offered to the queue")
        self._consumed = meter.create_counter("messaging.client.consumed.messages", "{message}", "Runs started")
        self._wait = meter.create_histogram(
            "asyncjobs.job.wait.duration", "s", "From due to started", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._run = meter.create_histogram(
            "messaging.process.duration", "s", "Time in the handler", explicit_bucket_boundaries_advisory=_SECONDS
        )
        #: The latest stats of each running worker's queue, by schema.
        self.backlogs: dict[str, Mapping[str, QueueStats]] = {}
        meter.create_observable_gauge("asyncjobs.backlog.jobs", [self._sizes], "{job}", "Jobs by state")
        meter.create_observable_gauge("asyncjobs.backlog.age", [self._ages], "s", "Age of the oldest due job")

    def count(self, event: str, jobs: Iterable[Labelled]) -> None:
        counter = self._sent if event == "sent" else self._events[event]
        for (kind, queue), number in Counter([(job.kind, job.queue) for job in jobs]).items():
            counter.add(number, _labels(kind, queue, "send" if event == "sent" else None))

    def ran(self, job: Labelled, waited: float, seconds: float, error: str | None) -> None:
        labels = _labels(job.kind, job.queue, "process")
        self._consumed.add(1, labels)
        self._wait.record(max(waited, 0), _labels(job.kind, job.queue))
        self._run.record(seconds, labels if error is None else labels | {"error.type": error})

    def _sizes(self, options: CallbackOptions) -> Iterator[Observation]:
        for labels, stats in self._queues():
            for state in ("waiting", "due", "running", "dead"):
                yield Observation(getattr(stats, state), labels | {"asyncjobs.state": state})

    def _ages(self, options: CallbackOptions) -> Iterator[Observation]:
        for labels, stats in self._queues():
            yield Observation(stats.oldest_due_age.total_seconds() if stats.oldest_due_age else 0.0, labels)

    def _queues(self) -> Iterator[tuple[dict[str, str], QueueStats]]:
        for schema, backlog in list(self.backlogs.items()):  # the SDK calls from another thread
            for queue, stats in backlog.items():
                yield _labels(None, queue) | {"asyncjobs.schema": schema}, stats


class Telemetry:
    """An SDK may be set up at any time, so callers ask again for each batch."""

    def __init__(self, tracer_provider: TracerProvider | None, meter_provider: MeterProvider | None) -> None:
        self._tracer_provider = tracer_provider
        self._meter_provider = meter_provider

    def tracer(self) -> Tracer | None:
        provider = self._tracer_provider or trace.get_tracer_provider()
        return None if type(provider).__module__.startswith("opentelemetry.trace") else _tracer(provider)

    def instruments(self) -> Instruments | None:
        provider = self._meter_provider or metrics.get_meter_provider()
        return None if type(provider).__module__.startswith("opentelemetry.metrics") else _instruments(provider)

    def origin(self) -> str | None:
        """The current span, as a job's row records it."""
        carrier: dict[str, str] = {}
        if self.tracer() is not None:
            _PROPAGATOR.inject(carrier)
        return carrier.get("traceparent")


@contextmanager
def send_span(tracer: Tracer, jobs: list[Labelled]) -> Iterator[None]:
    kinds, queues = {job.kind for job in jobs}, {job.queue for job in jobs}
    queue = queues.pop() if len(queues) == 1 else None
    labels: dict[str, str | int] = {**_labels(kinds.pop() if len(kinds) == 1 else None, queue, "send")}
    if len(jobs) > 1:
        labels["messaging.batch.message_count"] = len(jobs)
    with _span(tracer, f"send {queue}" if queue else "send", SpanKind.PRODUCER, labels):
        yield


@contextmanager
def process_span(tracer: Tracer, job: Labelled, id: int, attempt: int, origin: str | None) -> Iterator[None]:
    """The root of a trace of its own, linked to the span that enqueued the job."""
    labels = {**_labels(job.kind, job.queue, "process"), "messaging.message.id": str(id), "asyncjobs.attempt": attempt}
    enqueuer = trace.get_current_span(_PROPAGATOR.extract({"traceparent": origin or ""}, Context())).get_span_context()
    links = [Link(enqueuer)] if enqueuer.is_valid else []
    with _span(tracer, f"process {job.queue}", SpanKind.CONSUMER, labels, Context(), links):  # type: ignore[arg-type]
        yield


def mark_failed(error: str) -> None:
    span = trace.get_current_span()
    span.set_attribute("error.type", error)
    span.set_status(StatusCode.ERROR)


@contextmanager
def _span(
    tracer: Tracer,
    name: str,
    kind: SpanKind,
    labels: Mapping[str, str | int],
    parent: Context | None = None,
    links: Iterable[Link] = (),
) -> Iterator[None]:
    # An exception's message may quote the payload, so only its type is recorded.
    with tracer.start_as_current_span(
        name, parent, kind, labels, list(links), record_exception=False, set_status_on_exception=False
    ):
        try:
            yield
        except Exception as error:
            mark_failed(type(error).__qualname__)
            raise


def _labels(kind: str | None, queue: str | None, operation: str | None = None) -> dict[str, str]:
    labels = {
        "messaging.system": "asyncjobs",
        "messaging.destination.name": queue,
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "asyncjobs.kind": kind,
    }
    return {name: value for name, value in labels.items() if value is not None}


_instruments = cache(Instruments)


@cache
def _tracer(provider: TracerProvider) -> Tracer:
    return provider.get_tracer("asyncjobs")
