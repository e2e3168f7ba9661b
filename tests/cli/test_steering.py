import asyncio

import pytest

from asyncjobs import State
from asyncjobs.cli import _bulk
from asyncjobs.cli._pages import PAGE_SIZE
from tests.cli.kit import Note, dead, error_line, parsed
from tests.support.queues import reaches


async def test_jobs_named_by_id_change_without_a_question(jobs, cli):
    first, second, third = await jobs.enqueue_many([Note()] * 3)
    assert (await cli("cancel", f"{first}, {second}", first)).stdout == "Cancelled 2 jobs.\n"
    assert (await cli("retry", f"#{first}")).stdout == "Retried 1 job.\n"
    assert (await cli("delete", third)).stdout == "Deleted 1 job.\n"
    assert [(job.id, job.state) for job in await jobs.find()] == [(first, "waiting"), (second, "cancelled")]


async def test_each_id_that_cannot_change_is_explained_and_the_rest_do(jobs, cli):
    (died,) = await dead(jobs, "a")
    waiting = await jobs.enqueue(Note())
    result = await cli("cancel", died, 999, waiting)
    assert (result.exit_code, result.stdout) == (1, "Cancelled 1 job.\n")
    assert f"job {died} is dead" in result.stderr and "no job 999" in result.stderr


async def test_one_bad_id_changes_nothing(jobs, cli):
    id = await jobs.enqueue(Note())
    assert "'7x'" in error_line(await cli("delete", id, "7x"), 2)
    assert await jobs.count() == 1


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
async def test_a_bulk_change_that_is_not_confirmed_changes_nothing(jobs, cli, answer):
    await jobs.enqueue_many([Note()] * 3)
    result = await cli("delete", "--kind", "Note", input=answer)
    assert result.exit_code == 1
    assert "Delete 3 jobs (3 waiting)?" in result.stderr and "--yes" in result.stderr
    assert await jobs.count() == 3


async def test_a_confirmed_change_reaches_every_page_and_only_what_matches(jobs, cli):
    many = 2 * PAGE_SIZE + 1
    await jobs.enqueue_many([Note().using(queue="other"), *[Note()] * many])
    assert f"Cancelled {many} jobs." in (await cli("cancel", "--queue", "default", input=" Y\n")).stdout
    assert parsed(await cli("retry", "--state", "cancelled", "--yes", "--json"))["changed"] == many
    assert parsed(await cli("delete", "--queue", "default", "--yes", "--json"))["changed"] == many
    assert [job.queue for job in await jobs.find()] == ["other"]


async def test_retry_by_filters_takes_only_dead_jobs_unless_told_otherwise(jobs, cli):
    (died,) = await dead(jobs, "a")
    cancelled, later = await jobs.enqueue_many([Note()] * 2, delay=3600)
    await jobs.cancel(cancelled)
    before = await jobs.get(cancelled), await jobs.get(later)
    assert parsed(await cli("retry", "--all", "--yes", "--json"))["changed"] == 1
    assert (await jobs.get(died)).state == "waiting"
    assert (await jobs.get(cancelled), await jobs.get(later)) == before


async def test_jobs_enqueued_after_the_question_are_spared(jobs):
    await jobs.enqueue(Note())
    selection = await _bulk.select(jobs, {}, [State.WAITING])
    late = await jobs.enqueue(Note())
    assert await _bulk.change_all(jobs, selection, type(jobs).delete_many) == 1
    assert [job.id for job in await jobs.find()] == [late]


async def test_a_running_job_can_be_cancelled_but_not_deleted(jobs, cli):
    @jobs.handler
    async def forever(job: Note):
        await asyncio.Event().wait()

    id = await jobs.enqueue(Note())
    async with jobs.worker(shutdown_grace=0):
        await reaches(jobs, id, state="running")
        assert "is running" in error_line(await cli("delete", id), 1)
        assert parsed(await cli("cancel", "--all", "--yes", "--json"))["changed"] == 1
        await reaches(jobs, id, state="cancelled")


async def test_pausing_and_resuming_can_be_repeated(jobs, cli):
    await jobs.enqueue(Note(), queue="mail")
    for command, paused in (("pause", True), ("resume", False)):
        for changed in (True, False):
            assert parsed(await cli(command, " mail ", "--json"))["changed"] is changed
            assert (await jobs.stats())["mail"].paused is paused


async def test_pausing_a_queue_that_no_job_is_in_names_those_in_use(jobs, cli):
    await jobs.enqueue(Note(), queue="mail")
    assert "in use are: mail" in (await cli("pause", "Mail")).stderr
