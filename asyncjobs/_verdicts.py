"""The exceptions by which a handler chooses its job's outcome."""

from asyncjobs._durations import Duration, to_seconds


class CancelJob(Exception):
    """Raise in a handler to discard its changes and end the job as cancelled."""


class Snooze(Exception):
    """Raise in a handler to discard its changes and run again after `delay`, without using an attempt."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = to_seconds(delay, "Snooze delay")


class Retry(Exception):
    """Raise in a handler to fail this attempt and choose the delay before the next."""

    def __init__(self, delay: Duration, message: str = "") -> None:
        self.delay = to_seconds(delay, "Retry delay")
        super().__init__(message or f"asked to run again in {self.delay:g} s")
