"""Durable background jobs for asyncio, kept in your own PostgreSQL or SQLite."""

from asyncjobs import testing
from asyncjobs._cadence import Cadence, cron, daily, every, monthly, weekly
from asyncjobs._context import Context
from asyncjobs._errors import (
    AsyncJobsError,
    ConfigurationError,
    DatabaseUnavailable,
    JobNotFound,
    MigrationError,
    PayloadError,
    UnexpectedRowCount,
    UsageError,
)
from asyncjobs._handlers import CallNext, Handlers
from asyncjobs._job import Job, JobWithOptions
from asyncjobs._jobs import Jobs
from asyncjobs._principal import Principal, acting_as, current_principal
from asyncjobs._records import Activity, Failure, JobRecord, LaneRecord, Progress, QueueStats, ScheduleRecord, State
from asyncjobs._run import Death
from asyncjobs._settings import Settings
from asyncjobs._store.driver import Row
from asyncjobs._transaction import Transaction
from asyncjobs._unit_of_work import UnitOfWork
from asyncjobs._verdicts import CancelJob, Retry, Snooze
from asyncjobs._worker.worker import Worker

__all__ = [
    "Activity",
    "AsyncJobsError",
    "Cadence",
    "CallNext",
    "CancelJob",
    "ConfigurationError",
    "Context",
    "DatabaseUnavailable",
    "Death",
    "Failure",
    "Handlers",
    "Job",
    "JobNotFound",
    "JobRecord",
    "JobWithOptions",
    "Jobs",
    "LaneRecord",
    "MigrationError",
    "PayloadError",
    "Principal",
    "Progress",
    "QueueStats",
    "Retry",
    "Row",
    "ScheduleRecord",
    "Settings",
    "Snooze",
    "State",
    "Transaction",
    "UnexpectedRowCount",
    "UnitOfWork",
    "UsageError",
    "Worker",
    "acting_as",
    "cron",
    "current_principal",
    "daily",
    "every",
    "monthly",
    "testing",
    "weekly",
]
