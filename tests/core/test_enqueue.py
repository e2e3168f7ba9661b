import asyncio
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, SecretStr

from asyncjobs import ConfigurationError, Job, PayloadError
from tests.core import second_process
from tests.core.kit import Note, refuse_lane, run, run_all, write_note

MIB = 2**20
AN_ID = UUID("12345678-1234-5678-1234-567812345678")


class Colour(Enum):
    RED = "red"


class Address(BaseModel):
    city: str


class Flat(Address):
    floor: int


async def test_the_row_is_committed_when_enqueue_returns(database, jobs):
    job_id = await jobs.enqueue(Note(text="a"))
    assert type(job_id) is int
    assert await database.column(f"SELECT id FROM {database.table('jobs')}") == [job_id]


async def test_a_job_outlives_a_process_that_dies_right_after_enqueue(database, jobs, spawn):
    assert await second_process.start(spawn, second_process.sudden_death, database).wait() == 0
    assert [record.payload for record in await jobs.find()] == [{"text": "acknowledged"}]


async def test_each_of_many_concurrent_callers_gets_the_id_of_its_own_job(jobs):
    ids = await asyncio.gather(*(jobs.enqueue(Note(text=str(n))) for n in range(200)))
    texts = {record.id: record.payload["text"] for record in await jobs.find(limit=500)}
    assert texts == {job_id: str(n) for n, job_id in enumerate(ids)}


async def test_a_cancelled_caller_does_not_disturb_those_beside_it(jobs):
    calls = [asyncio.create_task(jobs.enqueue(Note(text=str(n)))) for n in range(20)]
    await asyncio.sleep(0)
    for call in calls[::2]:
        call.cancel()
    ids = await asyncio.gather(*calls[1::2])
    assert [(await jobs.get(job_id)).payload["text"] for job_id in ids] == [str(n) for n in range(1, 20, 2)]


async def test_an_id_is_never_reused(database, jobs, notes):
    jobs.handler(write_note)
    first = await run(jobs, Note(text="a"))
    await database.execute(f"DELETE FROM {database.table('history')}")
    assert await jobs.enqueue(Note(text="b")) > first.id


async def test_a_batch_answers_in_order_with_each_items_own_options(jobs):
    items = (Note(text="a"), Note(text="b").using(lane="own"), Note(text="c").using(queue="slow"))
    records = [await jobs.get(job_id) for job_id in await jobs.enqueue_many(iter(items), lane="all", queue="fast")]
    assert [(record.payload["text"], record.lane, record.queue) for record in records] == [
        ("a", "all", "fast"),
        ("b", "own", "fast"),
        ("c", "all", "slow"),
    ]


async def test_a_large_batch_gets_ids_in_its_order(jobs):
    ids = await jobs.enqueue_many([Note(text=str(n)) for n in range(12_000)])
    assert ids == sorted(set(ids))
    assert len(ids) == await jobs.count() == 12_000
    assert (await jobs.get(ids[11_111])).payload == {"text": "11111"}


async def test_an_empty_batch_does_nothing(jobs):
    assert await jobs.enqueue_many([]) == []


async def test_a_batch_with_an_invalid_item_writes_nothing(jobs):
    with pytest.raises(ConfigurationError, match="lane"):
        await jobs.enqueue_many([Note(text="a"), Note(text="b").using(lane="x" * 257)])
    assert await jobs.count() == 0


async def test_a_batch_whose_last_row_the_database_refuses_writes_nothing(database, jobs):
    await refuse_lane(database, "bad")
    with pytest.raises(Exception, match="refused"):
        await jobs.enqueue_many([Note(text="a")] * 12_000 + [Note(text="b").using(lane="bad")])
    assert await jobs.count() == 0


async def test_a_row_that_the_database_refuses_fails_only_its_own_caller(database, jobs):
    await refuse_lane(database, "bad")
    calls = [jobs.enqueue(Note(text="a"), lane=lane) for lane in ("a", "b", "bad", "c")]
    answers = await asyncio.gather(*calls, return_exceptions=True)
    assert [isinstance(answer, int) for answer in answers] == [True, True, False, True]
    assert await jobs.count() == 3


@pytest.mark.parametrize("delay", [3600, timedelta(hours=1)])
async def test_a_delayed_job_is_not_due(jobs, notes, delay):
    jobs.handler(write_note)
    job_id = await jobs.enqueue(Note(text="a"), delay=delay)
    await run_all(jobs)
    record = await jobs.get(job_id)
    assert record.state == "waiting"
    assert (record.run_at - record.created_at).total_seconds() == pytest.approx(3600, abs=1)


async def test_at_is_the_same_moment_in_any_zone(jobs):
    at = datetime(2100, 1, 1, 12, 30, 15, 250_000, tzinfo=timezone(timedelta(hours=5, minutes=30)))
    assert (await jobs.get(await jobs.enqueue(Note(text="a"), at=at))).run_at == at


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": datetime(2100, 1, 1)}, "naive|time ?zone"),
        ({"at": datetime(2100, 1, 1, tzinfo=UTC), "delay": 1}, "delay"),
        ({"delay": float("inf")}, "delay"),
        ({"delay": "soon"}, "delay"),
        ({"lane": "x" * 257}, "lane.*256"),
        ({"delay": 1e18}, "delay"),
        ({"lnae": "x"}, "lnae"),
        ({"lane": "\ud800"}, "lane"),
        ({"lane": 1.5}, "lane"),
        ({"lane": "a\0b"}, "lane"),
        ({"queue": "x" * 257}, "queue.*256"),
    ],
)
async def test_a_bad_option_is_refused_with_the_cause(jobs, options, cause):
    with pytest.raises(ConfigurationError, match=cause):
        await jobs.enqueue(Note(text="a"), **options)
    assert await jobs.count() == 0


async def test_a_lane_is_a_string_an_integer_or_a_uuid(jobs):
    for lane in ("7", 7, 0, AN_ID, None):
        await jobs.enqueue(Note(text="a"), lane=lane)
    assert [record.lane for record in await jobs.find()] == ["7", "7", "0", str(AN_ID), None]


async def test_names_may_be_256_characters_of_any_width(jobs):
    # No character repeats, so PostgreSQL cannot compress the index entry to fit.
    kind, lane, queue = ("".join(chr(0x20000 + (n * 7919 + k) % 40_000) for n in range(256)) for k in range(3))

    class Long(Job, kind=kind):
        pass

    @jobs.handler
    async def handle(job: Long):
        pass

    record = await run(jobs, Long(), lane=lane, queue=queue)
    assert (record.state, record.kind, record.lane, record.queue) == ("completed", kind, lane, queue)


async def test_names_that_look_like_sql_stay_text(jobs, notes):
    jobs.handler(write_note)
    name = '\'); DROP TABLE notes; -- $1 ? {schema} %s \\ "x", NULL'
    record = await run(jobs, Note(text=name), lane=name, queue=name)
    assert (record.lane, record.queue, await notes()) == (name, name, [name])


async def test_a_payload_may_be_16_mib_and_no_more(jobs):
    @jobs.handler
    async def measure(job: Note):
        return len(job.text)

    assert (await run(jobs, Note(text="x" * (16 * MIB - 100)))).result == 16 * MIB - 100
    with pytest.raises(PayloadError, match="16 MiB"):
        await jobs.enqueue(Note(text="é" * (8 * MIB)))


@pytest.fixture
def delivered(jobs):
    """`await delivered(job)` gives the value that its handler received."""

    async def deliver(sent):
        received = []

        @jobs.handler
        async def receive(job: type(sent)):
            received.append(job)

        record = await run(jobs, sent)
        assert record.state == "completed", record.error
        return received[0]

    return deliver


async def test_the_handler_receives_an_equal_value(delivered):
    class Everything(Job, max_attempts=1):
        text: str = "nul \0, quote ', backslash \\u0000, emoji 🧾"
        huge: int = 2**80 + 1
        tiny: float = 5e-324
        money: Decimal = Decimal("1.10")
        moment: datetime = datetime(2027, 3, 28, 1, 2, 3, 456789, tzinfo=UTC)
        day: date = date(2027, 1, 1)
        span: timedelta = timedelta(days=1, microseconds=1)
        uuid: UUID = AN_ID
        colour: Colour = Colour.RED
        pair: tuple[int, str] = (1, "a")
        members: frozenset[int] = frozenset({3, 1, 2})
        by_number: dict[int, str | None] = Field(default={2: "b", 1: None})
        address: Address = Address(city="Győr")

    assert await delivered(Everything()) == Everything()


@pytest.mark.parametrize(
    ("annotation", "field", "value"),
    [
        pytest.param(SecretStr, Field(), SecretStr("hunter2"), id="secret"),
        pytest.param(float, Field(), float("inf"), id="infinity"),
        pytest.param(float | None, Field(), float("nan"), id="nan"),
        pytest.param(bytes, Field(), b"\xff\x00", id="bytes"),
        pytest.param(str, Field(), "\ud800", id="surrogate"),
        pytest.param(int, Field(default=0, exclude=True), 1, id="excluded"),
        pytest.param(int, Field(default=0, serialization_alias="other"), 1, id="alias"),
        pytest.param(Address, Field(), Flat(city="Győr", floor=3), id="subclass"),
        pytest.param(Any, Field(), (1, 2), id="untyped tuple"),
        pytest.param(Any, Field(), {1: "a"}, id="untyped key"),
        pytest.param(Any, Field(), AN_ID, id="untyped uuid"),
        pytest.param(str | date, Field(), date(2027, 1, 1), id="ambiguous union"),
    ],
)
async def test_a_value_that_json_would_change_arrives_equal_or_is_refused_by_field(
    jobs, delivered, annotation, field, value
):
    class Tricky(Job, max_attempts=1):
        cargo: annotation = field

    job = Tricky.model_construct(cargo=value)
    try:
        await jobs.enqueue(job, delay=3600)
    except PayloadError as refusal:
        assert "cargo" in str(refusal)
        assert "hunter2" not in str(refusal)
        assert await jobs.count() == 0
    else:
        received = (await delivered(job)).cargo
        assert type(received) is type(value)
        assert received == value or (received != received and value != value)


@pytest.mark.parametrize("item", [Note, {"text": "a"}, None], ids=["class", "dict", "none"])
async def test_something_that_is_no_job_is_refused(jobs, item):
    with pytest.raises((ConfigurationError, PayloadError), match="Job"):
        await jobs.enqueue(item)


@pytest.mark.parametrize("lane", [None, "x"])
async def test_the_ends_of_the_calendar_are_stored_or_refused_and_trouble_no_worker(jobs, notes, lane):
    jobs.handler(write_note)
    stored = []
    for at in (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)):
        with suppress(ConfigurationError):
            await jobs.enqueue(Note(text="edge"), at=at, lane=lane)
            stored.append(at.year)
    await run(jobs, Note(text="a"), lane=lane)
    assert [record.run_at.year for record in await jobs.find()][:-1] == stored


async def test_a_payload_is_taken_as_it_is_at_the_call(jobs):
    class Basket(Job):
        items: list[int]

    basket = Basket(items=[1])
    async with jobs.transaction():
        job_id = await jobs.enqueue(basket)
        basket.items.append(2)
    assert (await jobs.get(job_id)).payload == {"items": [1]}
