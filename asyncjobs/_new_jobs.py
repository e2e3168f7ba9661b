"""Turns a job and its options into the row to write."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from asyncjobs._errors import ConfigurationError
from asyncjobs._fingerprint import waiting_key
from asyncjobs._job import Job, JobWithOptions
from asyncjobs._names import to_key
from asyncjobs._payload import encode
from asyncjobs._principal import Principal
from asyncjobs._store.inserts import NewJob

_NOW = (None, 0.0)


def new_job(
    item: Job | JobWithOptions, options: Mapping[str, Any], principal: Principal | None, trace: str | None
) -> NewJob:
    """`options` have been checked. The item's own come first, then these, then the type's."""
    if type(item) is JobWithOptions:
        job, options = item.job, {**options, **item.options}
    elif isinstance(item, Job):
        job = item
    else:
        given = f"the class {item.__name__}" if isinstance(item, type) else type(item).__name__
        raise ConfigurationError(f"a job must be an instance of a Job subclass, not {given}")
    job_type = type(job).__job_type__
    payload = encode(job)

    lane = options.get("lane") or job_type.lane
    if callable(lane):
        lane = lane(job)
        lane = None if lane is None else to_key(lane, f"the lane of {job_type.kind}")
    user_id, tenant, rights = (None, None, None) if principal is None else _columns(principal)
    key, replace = options.get("key"), options.get("replace", False)
    if options and wants_key(options):
        key = waiting_key(job_type.kind, lane, tenant, job if key is None else key).hex()
    at, delay = options.get("due", _NOW)
    expires_at, expires_in = options.get("expires", job_type.expires)
    queue, priority = options.get("queue", job_type.queue), options.get("priority", job_type.priority)
    return NewJob._make((
        payload, job_type.kind, queue, lane, priority, key, at, delay, expires_at, expires_in,
        user_id, tenant, rights, trace, replace,
    ))  # fmt: skip


def wants_key(options: Mapping[str, Any]) -> bool:
    wanted = "key" in options or bool(options.get("unless_waiting"))
    if options.get("replace") and not wanted:
        raise ConfigurationError("replace=True needs key= or unless_waiting=True, to say which job it replaces")
    return wanted


@lru_cache(maxsize=256)
def _columns(principal: Principal) -> tuple[str | None, str | None, str]:
    return principal.user_id, principal.tenant, json.dumps(sorted(principal.rights))
