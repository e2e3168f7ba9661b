"""Rows that a worker cannot run: outdated, of an unknown kind, or edited by hand."""

import logging
import sqlite3
from contextlib import suppress

import asyncpg
import pytest

from asyncjobs import Job
from tests.core.kit import Gate, Held, Note, finished, lose_lease, run, working, write_note
from tests.support.logs import logged
from tests.support.marks import only_sqlite
from tests.support.queues import reaches
from tests.support.waiting import eventually, never


async def test_a_payload_that_no_longer_validates_fails_its_attempt_and_names_the_field(connect):
    old, new = await connect(), await connect(max_attempts=2)

    class Before(Job, kind="order"):
        quantity: str

    class After(Job, kind="order"):
        quantity: int

    @new.handler
    async def handle(job: After):
        pass

    job_id = await old.enqueue(Before(quantity="confidential"))
    async with working(new):
        [record] = await finished(new, job_id)
    assert (record.state, record.attempts) == ("dead", 2)
    assert "quantity" in record.error
    assert "confidential" not in record.error


async def test_an_unknown_kind_is_reported_and_left_for_a_worker_that_knows_it(connect, notes, caplog):
    old, new = await connect(), await connect()
    Gate(old)
    new.handler(write_note)
    ids = await new.enqueue_many([Note(text="a"), Note(text="b").using(lane="x")])
    async with working(old):
        await eventually(lambda: logged(caplog, "Note", "handler", level=logging.WARNING))
        assert [(record.state, record.attempts) for record in await old.find()] == [("waiting", 0)] * 2
        async with working(new):
            assert [record.attempts for record in await finished(new, *ids)] == [1, 1]


async def test_an_old_worker_does_not_bury_a_new_kind_whose_lease_was_lost(database, connect, notes):
    old, new = await connect(lease=1, max_attempts=1), await connect(lease=2)
    Gate(old)
    new.handler(write_note)
    job_id = await new.enqueue(Note(text="a"))
    await database.execute(f"UPDATE {database.table('jobs')} SET attempts = 1")
    await lose_lease(database, job_id)
    async with working(old):
        await never(lambda: old.count(state="dead"), during=1.5)
    async with working(new):
        await reaches(new, job_id, state="completed")


@pytest.mark.parametrize(
    "edit",
    [
        "payload = 'not json'",
        "payload = '[]'",
        "rights = '{', user_id = 'u7'",
        "trace = '?'",
        "failures = '?'",
        "attempts = 2147483647",
        "attempts = -5",
        "priority = 1000",
        "priority = -1000",
        "kind = ''",
    ],
)
async def test_a_waiting_row_edited_by_hand_costs_that_row_at_most(database, jobs, notes, edit):
    jobs.handler(write_note)
    edited, neighbour = await jobs.enqueue_many([Note(text="edited"), Note(text="neighbour")])
    # Refusing the edit is as good as surviving it.
    with suppress(asyncpg.PostgresError, sqlite3.IntegrityError):
        await database.execute(f"UPDATE {database.table('jobs')} SET {edit} WHERE id = $1", edited)
    async with working(jobs) as worker:
        await reaches(jobs, neighbour, state="completed", attempts=1)
        await finished(jobs, await jobs.enqueue(Note(text="later")))
        assert worker.healthy
    assert edited in [record.id for record in await jobs.find()]


async def test_a_running_row_deleted_by_hand_commits_nothing_and_frees_its_lane(database, jobs, gate, notes, caplog):
    deleted, behind = await jobs.enqueue_many([Held(name="deleted"), Held(name="behind")], lane="x")
    async with working(jobs):
        await gate.reached_by("deleted")
        await database.execute(f"DELETE FROM {database.table('jobs')} WHERE id = $1", deleted)
        gate.open("deleted", "behind")
        await finished(jobs, behind)
        await eventually(lambda: logged(caplog, deleted))
    assert await notes() == ["behind"]


async def test_it_goes_on_after_its_table_was_missing_for_a_while(database, jobs, notes, caplog):
    jobs.handler(write_note)
    async with working(jobs):
        await database.execute(f"ALTER TABLE {database.table('paused')} RENAME TO away")
        job_id = await jobs.enqueue(Note(text="a"))
        await eventually(lambda: logged(caplog))
        away, name = ("asyncjobs.away", "paused") if database.dialect == "postgres" else ("away", "asyncjobs_paused")
        await database.execute(f"ALTER TABLE {away} RENAME TO {name}")
        await reaches(jobs, job_id, state="completed")


@pytest.mark.parametrize("lane", [None, "x"])
@pytest.mark.parametrize("direction", ["", "-"], ids=["future", "past"])
async def test_an_infinite_due_time_set_by_hand_costs_that_row_at_most(database, jobs, notes, direction, lane):
    jobs.handler(write_note)
    infinity = f"'{direction}infinity'" if database.dialect == "postgres" else f"{direction}9e999"
    edited = await jobs.enqueue(Note(text="edited"), lane=lane)
    await database.execute(f"UPDATE {database.table('jobs')} SET run_at = {infinity}")
    async with working(jobs):
        for _ in range(2):
            await reaches(jobs, await jobs.enqueue(Note(text="a"), lane=lane and "y"), state="completed", attempts=1)
    assert edited in [record.id for record in await jobs.find()]


@only_sqlite
async def test_bytes_that_are_no_text_in_a_row_cost_that_row_at_most(database, jobs, notes):
    jobs.handler(write_note)
    edited, neighbour = await jobs.enqueue_many([Note(text="edited"), Note(text="neighbour")])
    await database.execute("UPDATE asyncjobs_jobs SET payload = CAST(x'ff' AS text) WHERE id = $1", edited)
    async with working(jobs):
        await reaches(jobs, neighbour, state="completed", attempts=1)


async def test_a_finished_job_copied_back_by_hand_costs_that_row_at_most(database, jobs, notes):
    jobs.handler(write_note)
    await run(jobs, Note(text="copied"))
    columns = "id, kind, payload"
    await database.execute(
        f"INSERT INTO {database.table('jobs')} ({columns}) SELECT {columns} FROM {database.table('history')}"
    )
    assert (await run(jobs, Note(text="neighbour"))).attempts == 1
