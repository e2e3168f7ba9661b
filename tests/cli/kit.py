"""Running the command, and jobs to run it on."""

import json

from click.testing import CliRunner

from asyncjobs import Job
from asyncjobs.cli import main
from tests.support.queues import reaches

APP = """
import uuid
from asyncjobs import Job, Jobs, daily

jobs = Jobs()

class Invoice(Job, queue="billing", lane=lambda job: f"order:{job.order_id}"):
    order_id: int
    token: uuid.UUID | None = None

@jobs.handler
async def invoice(job: Invoice): ...

jobs.schedule(Invoice(order_id=1), daily("03:00"), name="nightly")
"""


class Note(Job):
    text: str = ""


class Doomed(Job, max_attempts=1):
    text: str = "it broke"


async def dead(jobs, *texts, **options):
    """The ids of jobs that have died, each with its text as the error."""

    @jobs.handler
    async def fail(job: Doomed):
        raise ValueError(job.text)

    ids = await jobs.enqueue_many([Doomed(text=text) for text in texts], **options)
    async with jobs.worker():
        for id in ids:
            await reaches(jobs, id, state="dead")
    return ids


def run(*arguments, input=None, env=None):
    """Run the command in this process. A traceback fails the test."""
    return CliRunner().invoke(main, [*map(str, arguments)], input=input, env=env, catch_exceptions=False)


def error_line(result, code):
    """The one line that a failed command must print."""
    assert (result.exit_code, result.stdout) == (code, ""), result.output
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def parsed(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
