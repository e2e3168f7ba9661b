"""Rows that someone has changed in a SQL console."""

import pytest

from asyncjobs import every
from tests.faults.app import Step
from tests.support.queues import reaches
from tests.support.waiting import eventually

# What follows SET, on both databases or on each.
EDITS = {
    "due for ever": {"postgres": "run_at = '-infinity'", "sqlite": "run_at = -9e999"},
    "never due": {"postgres": "run_at = 'infinity'", "sqlite": "run_at = 9e999"},
    "expired for ever": {"postgres": "expires_at = '-infinity'", "sqlite": "expires_at = -9e999"},
    "leased to nobody": {"postgres": "token = 1, leased_until = 'epoch'", "sqlite": "token = 1, leased_until = 0"},
    "not text": {"postgres": "payload = E'\\uFFFF'", "sqlite": "payload = CAST(x'ff' AS TEXT)"},
    "priority out of range": "priority = 1000",
    "most attempts": "attempts = 2147483647",
    "negative attempts": "attempts = -2000",
    "flags": "cancelling = true, suspect = true",
    "rubbish": "rights = '{', trace = '{', progress = '{', failures = '{'",
    "odd names": "queue = '', tenant = ''",
}


async def others_run(jobs, here, *ids):
    async with here.working() as worker:
        for job_id in ids:
            await reaches(jobs, job_id, state="completed", attempts=1)
        await reaches(jobs, await jobs.enqueue(Step(name="later"), lane="L"), state="completed", attempts=1)
        assert worker.healthy
    assert set(ids) <= {record.id for record in await jobs.find()}
    assert (await jobs.stats())["default"].completed > len(ids)


@pytest.mark.parametrize("edit", EDITS)
async def test_an_edited_job_costs_its_neighbours_nothing(database, jobs, app, edit):
    change = EDITS[edit] if isinstance(EDITS[edit], str) else EDITS[edit][database.dialect]
    ids = await jobs.enqueue_many(Step(name=str(n)).using(lane="L" if n % 2 else None) for n in range(4))
    await database.execute(f"UPDATE {database.table('jobs')} SET {change} WHERE id IN ($1, $2)", *ids[:2])
    await others_run(jobs, await app(max_attempts=2), *ids[2:])


async def test_a_job_whose_id_is_already_in_history_does_not_keep_its_lane(database, jobs, app):
    copied, behind = await jobs.enqueue_many([Step(name="copied"), Step(name="behind")], lane="L")
    columns = "id, run_at, created_at, attempts, priority, kind, queue, payload"
    await database.execute(
        f"INSERT INTO {database.table('history')} ({columns}, finished_at, state) "
        f"SELECT {columns}, run_at, 'dead' FROM {database.table('jobs')} WHERE id = {copied}"
    )
    await others_run(jobs, await app(max_attempts=1, lease=2), behind)


async def test_a_lease_that_is_cleared_by_hand_lets_only_one_run_commit(database, jobs, app):
    here = await app()
    job_id = await jobs.enqueue(Step(name="twice", gated=True), lane="L")
    async with here.working() as worker:
        await eventually(lambda: here.started)
        await database.execute(f"UPDATE {database.table('jobs')} SET token = NULL, leased_until = NULL")
        await eventually(lambda: len(here.started) == 2)
        here.gates.add("twice")
        await reaches(jobs, job_id, state="completed")
        await worker.drain()
    assert await database.fetchval("SELECT count(*) FROM effects") == 1


@pytest.mark.parametrize("edit", ["DELETE FROM {}", "UPDATE {} SET cadence = '?', timezone = '?', tick_at = NULL"])
async def test_a_schedule_goes_on_after_its_row_was_changed(database, app, edit):
    here = await app()
    here.jobs.schedule(Step(name="tick"), every(seconds=0.05))
    async with here.working():
        await eventually(lambda: here.started)
        await database.execute(edit.format(database.table("schedules")))
        ticks = len(here.started)
        await eventually(lambda: len(here.started) > ticks + 2)
