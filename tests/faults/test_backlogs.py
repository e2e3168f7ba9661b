"""What a claim or a purge costs beside a great many rows, counted in work done and not in time."""

import pytest

from asyncjobs import Context, Job
from tests.faults.app import Step
from tests.faults.claiming import claim
from tests.support.waiting import eventually

# Rows and index entries read on PostgreSQL; instructions of SQLite's virtual machine. One pass over a backlog would
# cost at least a hundred times the first, and ten times the second.
BUDGET = {"postgres": 1000, "sqlite": 30_000}
_ROWS_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
WHERE relnamespace = 'asyncjobs'::regnamespace"""

# How many rows, how they differ from a plain job that is due, and the lane of the free job.
BACKLOGS = {
    "behind a busy lane": (200_000, {"lane": "'busy'"}, "free"),
    "not yet due": (200_000, {"run_at": "{later}"}, None),
    "of an unknown kind": (200_000, {"kind": "'Unknown'"}, None),
    "in lanes that are not yet due": (100_000, {"lane": "'l' || n", "run_at": "{later}", "turn_at": "{past}"}, "free"),
    "in lanes that are all due": (100_000, {"lane": "'l' || n", "turn_at": "{past}", "priority": "-1"}, "free"),
    "in a paused queue": (200_000, {"queue": "'paused'"}, None),
    "expired": (200_000, {"expires_at": "{past}"}, None),
}


async def fill(database, table, count, columns):
    """Insert rows numbered `n`. In the columns' SQL, {past} and {later} are times."""
    moment = "to_timestamp({})" if database.dialect == "postgres" else "{}"
    values = ", ".join(columns.values()).format(past=moment.format(10**9), later=moment.format(10**10))
    await database.execute(
        f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
        f"INSERT INTO {database.table(table)} ({', '.join(columns)}) SELECT {values} FROM numbers"
    )


async def claim_and_count(database, jobs, laned):
    async with jobs.transaction() as transaction:
        if database.dialect == "postgres":
            before = await transaction.fetchval(_ROWS_READ)
            return await claim(jobs, laned=laned), await transaction.fetchval(_ROWS_READ) - before
        hundreds = []
        await transaction.connection.set_progress_handler(lambda: hundreds.append(1), 100)
        ids = await claim(jobs, laned=laned)
        await transaction.connection.set_progress_handler(None, 0)
        return ids, 100 * len(hundreds)


@pytest.mark.parametrize("backlog", BACKLOGS)
async def test_a_free_job_is_claimed_within_a_fixed_budget(database, jobs, backlog):
    count, columns, lane = BACKLOGS[backlog]
    await jobs.pause("paused")
    await jobs.enqueue(Step(name="running"), lane="busy")
    await claim_and_count(database, jobs, laned=True)
    await fill(database, "jobs", count, {"kind": "'Step'", "payload": "'[]'", "run_at": "{past}"} | columns)

    for statistics in ("missing", "fresh"):
        if statistics == "fresh":
            async with jobs.transaction() as transaction:
                await transaction.execute("ANALYZE")
        free = await jobs.enqueue(Step(name="free"), lane=lane and f"{lane} {statistics}")
        ids, cost = await claim_and_count(database, jobs, laned=lane is not None)
        assert free in ids
        assert 0 < cost < BUDGET[database.dialect], f"with {statistics} statistics"


class Probe(Job):
    pass


async def test_a_large_purge_goes_in_small_steps_between_jobs_and_spares_what_must_stay(database, jobs):
    count, history = 500_000, database.table("history")
    old = dict.fromkeys(["run_at", "created_at", "finished_at"], "{past}") | {"attempts": "1", "priority": "0"}
    old |= {"kind": "'Old'", "queue": "'default'", "payload": "'[]'"}
    await fill(database, "history", count, old | {"id": f"n - {count + 1}", "state": "'completed'"})
    await fill(database, "history", 10, old | {"id": f"{count} * 100 + n", "state": "'dead'"})
    await fill(database, "jobs", 10, {"kind": "'Old'", "payload": "'[]'", "created_at": "{past}"})
    stages = set()

    @jobs.handler
    async def probe(job: Probe, ctx: Context):
        stages.add(oldest := await ctx.db.fetchval(f"SELECT min(id) FROM {history}"))
        if oldest < 0:
            ctx.enqueue_on_commit(Probe(), delay=0.02)

    await jobs.enqueue(Probe())
    async with jobs.worker():
        await eventually(lambda: max(stages, default=-1) > 0, timeout=100)
    assert len(stages) > 25
    assert [await jobs.count(kind="Old", state=state) for state in ("completed", "dead", "waiting")] == [0, 10, 10]
