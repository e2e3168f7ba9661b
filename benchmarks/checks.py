"""A figure counts only if the run behind it was correct."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import click

from benchmarks.contenders.agent import Lanes


class Run(NamedTuple):
    """One call of a handler, in seconds since the epoch."""

    n: int
    start: float
    end: float


class CheckFailed(click.ClickException):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The run was not correct: {problem}.")


def check_equal(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise CheckFailed(f"{what}: found {found}, expected {expected}")


def check_once(runs: Sequence[Run], finished: int) -> None:
    """Every job that the database shows as finished ran, and none ran twice."""
    for n, times in Counter(run.n for run in runs).most_common(1):
        if times > 1:
            raise CheckFailed(f"job {n} ran {times} times")
    check_equal("handler calls, against jobs finished", len(runs), finished)


def check_lanes(runs: Sequence[Run], lanes: Lanes, *, ordered: bool) -> None:
    """No two jobs of a lane overlapped. Job `n` is in `lanes[n]`."""
    latest: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: run.start):
        if (lane := lanes[run.n]) is None:
            continue
        if before := latest.get(lane):
            if run.start < before.end:
                raise CheckFailed(f"jobs {before.n} and {run.n} overlapped in lane {lane}")
            if ordered and run.n < before.n:
                raise CheckFailed(f"job {before.n} ran before job {run.n} in lane {lane}")
        latest[lane] = run
