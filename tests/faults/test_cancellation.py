"""Calls that are cancelled halfway, once and then again while they clean up."""

import pytest

from tests.faults.app import effects


@pytest.mark.parametrize("operation", ["connect", "transaction", "enqueue", "enqueue_many", "work"])
async def test_wherever_a_call_is_cancelled_the_next_writer_succeeds_and_the_process_exits(
    database, jobs, spawn, operation
):
    process = spawn("-m", "tests.faults.cancelling", operation, env={"ASYNCJOBS_DATABASE": database.url})
    assert await process.wait(timeout=60) == 0
    assert "cancelled at" in process.log
    assert "at 0 points" not in process.log
    assert "Traceback" not in process.log
    assert await jobs.count(queue="paired") == (await effects(database)).count("paired")
    assert await jobs.count(queue="many") % 150 == 0
