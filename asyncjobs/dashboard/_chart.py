"""Turns minutes of activity into bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from asyncjobs import Activity

PERIODS = {"1h": 60, "6h": 360, "24h": 1440}
_BARS = 60


@dataclass(frozen=True, slots=True)
class Chart:
    bars: Sequence[Activity]
    minutes_per_bar: int
    #: Failures have a scale of their own: beside the throughput they would be too small to see.
    completed_scale: int
    failures_scale: int


def chart(minutes: Sequence[Activity]) -> Chart:
    step = len(minutes) // _BARS
    bars = [_merged(minutes[start : start + step]) for start in range(0, len(minutes), step)]
    completed, failures = max(bar.completed for bar in bars), max(bar.failed + bar.dead for bar in bars)
    return Chart(bars, step, _round_up(completed), _round_up(failures))


def _merged(minutes: Sequence[Activity]) -> Activity:
    sums = {name: sum(getattr(each, name) for each in minutes) for name in ("completed", "cancelled", "dead", "failed")}
    return Activity(minutes[0].minute, **sums)


def _round_up(peak: int) -> int:
    """To a round number whose half is whole too."""
    steps: tuple[int, ...] = (2, 4, 6, 8, 10)
    return next(top for power in count() for step in steps if (top := step * int(10**power)) >= peak)
