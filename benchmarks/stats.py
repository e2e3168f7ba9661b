"""The summaries that the benchmarks report."""

import math
from collections.abc import Collection


def percentile(values: Collection[float], percent: float) -> float:
    """By nearest rank, so the result is always a value that was measured."""
    return sorted(values)[max(1, math.ceil(len(values) * percent / 100)) - 1]


def jain_index(shares: Collection[float]) -> float | None:
    """1 when all shares are equal, 1/n when one has everything, and None when there is nothing to share."""
    squares = sum(share**2 for share in shares)
    return sum(shares) ** 2 / (len(shares) * squares) if squares else None
