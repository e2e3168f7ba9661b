"""Worker processes that are killed, frozen or blocked while they hold jobs."""

import asyncio
import signal

import pytest

from tests.faults.app import Step, effects
from tests.support.marks import only_sqlite
from tests.support.queues import reaches
from tests.support.waiting import eventually, never

LEASE = 1.5


async def test_a_kill_during_the_last_attempt_leaves_the_job_dead_and_its_lane_going(
    database, jobs, app, worker_process
):
    doomed, behind = await jobs.enqueue_many([Step(name="doomed", gated=True), Step(name="behind")], lane="L")
    victim = worker_process("victim", lease=LEASE, max_attempts=1)
    await victim.says("started doomed.")
    victim.kill()
    survivor = await app(lease=LEASE, max_attempts=1)
    async with survivor.working():
        await reaches(jobs, behind, state="completed")
    record = await jobs.get(doomed)
    assert (record.state, record.attempts) == ("dead", 1)
    assert "lease" in record.error.lower()
    assert survivor.started == await effects(database) == ["behind"]


async def test_a_worker_whose_loop_is_blocked_commits_nothing_and_names_the_stall(database, jobs, app, worker_process):
    job_id = await jobs.enqueue(Step(name="slow", gated=True, blocking=True))
    blocked = worker_process("blocked", lease=LEASE)
    await blocked.says("started slow.")
    second = await app(lease=LEASE)
    second.gates.add("slow")
    async with second.working():
        await reaches(jobs, job_id, state="completed", attempts=2)
    blocked.open("slow")
    await blocked.says("event loop was blocked")
    await blocked.says("stale run")
    assert await database.fetch("SELECT * FROM effects") == [("slow", "here")]


@pytest.mark.parametrize("tries_to", ["complete", "fail", "renew"])
async def test_a_worker_that_thaws_cannot_touch_the_job_that_another_has_taken(
    database, jobs, app, worker_process, tries_to
):
    head = Step(name="head", gated=True, fails_on="frozen" if tries_to == "fail" else None)
    head_id, behind_id = await jobs.enqueue_many([head, Step(name="behind")], lane="L")
    frozen = worker_process("frozen", lease=LEASE)
    await frozen.says("started head.")
    async with database.transaction():  # frozen with SQLite's write lock, it would stop everyone
        frozen.signal(signal.SIGSTOP)
    heir = await app()
    async with heir.working():
        await eventually(lambda: heir.started)
        lease = f"SELECT token, leased_until FROM {database.table('jobs')} WHERE id = $1"
        heirs_lease = await database.fetch(lease, head_id)
        if tries_to != "renew":
            frozen.open("head")
        frozen.signal(signal.SIGCONT)
        await frozen.says("stale run")

        assert await database.fetch(lease, head_id) == heirs_lease
        assert await effects(database) == []
        assert (await jobs.get(behind_id)).attempts == 0
        heir.gates.add("head")
        await reaches(jobs, behind_id, state="completed")
    assert await database.column("SELECT worker FROM effects WHERE name = 'head'") == ["here"]
    assert len((await jobs.get(head_id)).errors) == 1


async def test_a_job_that_kills_its_process_dies_alone(database, jobs, worker_process):
    healthy = [Step(name=f"healthy {n:02}", seconds=0.05) for n in range(20)]
    ids = await jobs.enqueue_many([*healthy[:10], Step(name="poison", exits=True), *healthy[10:]])
    process = None

    async def all_ended_under_a_supervisor():
        nonlocal process
        if process is None or process.returncode is not None:
            process = worker_process("worker", lease=LEASE, max_attempts=3)
        return all(record.state.finished for record in await jobs.find())

    await eventually(all_ended_under_a_supervisor, timeout=90)
    assert [record.id for record in await jobs.find(state="dead")] == [ids[10]]
    assert await effects(database) == [step.name for step in healthy]


@only_sqlite
async def test_a_write_lock_held_past_the_lease_makes_no_healthy_job_run_twice(database, jobs, app, worker_process):
    names = ["ends meanwhile", "ends after"]
    ids = await jobs.enqueue_many([Step(name=name, gated=True) for name in names])
    owner = worker_process("owner", lease=LEASE)
    await owner.says("started ends after.")
    rival = await app(lease=LEASE)
    async with rival.working():
        async with database.transaction():
            owner.open("ends meanwhile")
            await asyncio.sleep(2 * LEASE)
        await reaches(jobs, ids[0], state="completed")
        await never(lambda: rival.started, during=LEASE)
        owner.open("ends after")
        await reaches(jobs, ids[1], state="completed")
        await reaches(jobs, await jobs.enqueue(Step(name="later")), state="completed")
    assert [record.attempts for record in await jobs.find()] == [1, 1, 1]
    assert await effects(database) == sorted([*names, "later"])
