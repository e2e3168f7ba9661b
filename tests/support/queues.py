"""Queues that do not keep a test waiting."""

import asyncjobs
from tests.support.waiting import eventually

# The lease stays at its default: a short one would expire under healthy jobs on a loaded machine.
FAST = {"poll_interval": 0.05, "base_retry_delay": 0.01, "max_retry_delay": 0.05}


def fast_jobs(**settings):
    """An unconnected `Jobs` that polls and retries quickly, unless `settings` say otherwise."""
    return asyncjobs.Jobs(**FAST | settings)


async def reaches(jobs, job_id, **fields):
    """Wait until the job's record has these values, and return it: `reaches(jobs, 7, state="waiting", attempts=1)`."""
    __tracebackhide__ = True

    async def matching_record():
        record = await jobs.get(job_id)
        return record and all(getattr(record, name) == value for name, value in fields.items()) and record

    return await eventually(matching_record)
