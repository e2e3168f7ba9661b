"""The benchmarks' own checks can fail, and their summaries are right."""

import io
from contextlib import asynccontextmanager

import pytest
from rich.console import Console
from rich.progress import Progress

from benchmarks.checks import CheckFailed, Run, check_lanes, check_once
from benchmarks.database import open_database
from benchmarks.peers.targets import compare
from benchmarks.poll_interval import recommend
from benchmarks.stats import jain_index, percentile
from benchmarks.trial import Bench


@asynccontextmanager
async def drained(database):
    """A real trial that has passed its checks once."""
    progress = Progress(console=Console(file=io.StringIO()))
    with open_database(database.url) as opened:
        bench = Bench(opened, 0.01, "asyncio", progress, progress.add_task(""))
        async with bench.trial("test", handler="insert") as trial:
            await trial.start(["a", "a", None])
            assert await trial.drain(limit=60) > 0
            yield trial


async def test_a_trial_fails_when_the_database_disagrees_with_the_handlers(database):
    async with drained(database) as trial:
        await trial.db.value("DELETE FROM {prefix}history WHERE id = 1")
        with pytest.raises(CheckFailed, match="jobs in history: found 2, expected 3"):
            await trial.finish()
        await trial.db.value("DELETE FROM {prefix}effects WHERE n = 1")
        with pytest.raises(CheckFailed, match="writes: found 2, expected 3"):
            await trial.finish()
        trial.runs[:] = [run._replace(start=run.n, end=9) for run in trial.runs]
        with pytest.raises(CheckFailed, match="jobs 0 and 1 overlapped in lane a"):
            await trial.finish()
        trial.runs.pop()
        with pytest.raises(CheckFailed, match=r"handler calls.* found 2, expected 3"):
            await trial.finish()


def test_a_job_that_ran_twice_cannot_stand_in_for_one_that_was_lost():
    with pytest.raises(CheckFailed, match="job 0 ran 2 times"):
        check_once([Run(0, 1, 2), Run(0, 3, 4)], finished=2)


def test_only_jobs_of_one_lane_must_not_overlap():
    runs = [Run(0, 1, 3), Run(1, 2, 4)]
    check_lanes(runs, ["a", "b"], ordered=True)
    check_lanes(runs, [None, None], ordered=True)
    with pytest.raises(CheckFailed, match="overlapped"):
        check_lanes(runs, ["a", "a"], ordered=False)


def test_a_lane_out_of_order_fails_where_order_is_promised():
    runs = [Run(1, 1, 2), Run(0, 2, 3)]
    check_lanes(runs, ["a", "a"], ordered=False)
    with pytest.raises(CheckFailed, match="job 1 ran before job 0"):
        check_lanes(runs, ["a", "a"], ordered=True)


@pytest.mark.parametrize(("shares", "index"), [([5, 5, 5], 1), ([8, 0, 0, 0], 0.25), ([1, 3], 0.8), ([], None)])
def test_jains_index(shares, index):
    assert jain_index(shares) == index


def test_percentiles_are_measured_values():
    assert [percentile(range(100, 0, -1), percent) for percent in (0, 50, 99, 100)] == [1, 50, 99, 100]


def test_the_recommended_interval_is_the_longest_before_the_first_miss():
    measured = {"on": {0.1: 300, 1: 5}, "off": {0.1: 100, 0.2: 250, 0.5: 480, 1: 240}}
    rows = [
        {"wake-ups": wake_ups, "interval": interval, "p99 ms": p99}
        for wake_ups, sweep in measured.items()
        for interval, p99 in sweep.items()
    ]
    _, with_wake_ups, _, without = recommend(rows, p99=0.25)
    assert "missed" in with_wake_ups
    assert without.strip() == "jobs = Jobs(poll_interval=0.2)"


def test_a_ratio_above_one_favours_us_for_rates_and_waits_alike():
    rows = compare(
        {
            ("drain", "asyncjobs", "jobs/s"): 30,
            ("drain", "pgqueuer", "jobs/s"): 20,
            ("latency", "asyncjobs", "p50 ms"): 1,
            ("latency", "pgqueuer", "p50 ms"): 3,
        }
    )
    assert [(row["workload"], row["ratio"], row["met"]) for row in rows] == [
        ("drain", 1.5, False),
        ("latency", 3, True),
    ]
