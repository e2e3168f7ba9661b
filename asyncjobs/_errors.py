"""The errors that asyncjobs raises."""


class AsyncJobsError(Exception):
    """The base of every error that asyncjobs raises."""


class ConfigurationError(AsyncJobsError, ValueError):
    """A setting, URL, job type, handler, schedule, option or filter is not valid."""


class PayloadError(AsyncJobsError, ValueError):
    """A job cannot be stored as it is, or a stored payload no longer fits its type."""


class UsageError(AsyncJobsError, RuntimeError):
    """A call was made where it cannot work, such as before `connect` or after the job has ended."""


class MigrationError(AsyncJobsError, RuntimeError):
    """The database lacks tables or routines that this version needs."""


class DatabaseUnavailable(AsyncJobsError, ConnectionError):
    """The database could not be reached, opened or locked for writing. Nothing was written."""


class JobNotFound(AsyncJobsError, LookupError):
    """No job or schedule has that id or name."""


class UnexpectedRowCount(AsyncJobsError):
    """A statement buffered with `expect=` changed another number of rows."""
