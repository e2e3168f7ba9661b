"""How far ahead of each peer asyncjobs aims to be."""

from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.peers.workloads import Entry, defaults, graphile, huey, pgqueuer, procrastinate, tuned
from benchmarks.report import Row


class Target(NamedTuple):
    workload: str
    ours: Entry
    peer: Entry | None
    """Without one, the figure itself must reach `least`."""
    least: float
    figure: str = "jobs/s"


TARGETS = [
    Target("drain", tuned, pgqueuer, 2.5),
    Target("drain", tuned, graphile, 1),
    Target("drain", defaults, pgqueuer, 2),
    Target("drain", tuned, huey, 10),
    Target("insert", tuned, pgqueuer, 6),
    Target("insert", tuned, graphile, 4),
    Target("insert", tuned, huey, 10),
    Target("lanes", tuned, procrastinate, 20),
    Target("lanes", tuned, graphile, 15),
    Target("hot-lane", defaults, procrastinate, 4),
    Target("hot-lane", defaults, procrastinate, 10, "quiet p50 ms"),
    Target("fairness", defaults, None, 0.99, "Jain's index"),
    Target("enqueue-one", defaults, pgqueuer, 1.5),
    Target("enqueue-50", defaults, pgqueuer, 6),
    Target("enqueue-bulk", defaults, pgqueuer, 2),
    Target("latency", defaults, pgqueuer, 1.25, "p50 ms"),
]


def compare(results: Mapping[tuple[str, str, str], float]) -> list[Row]:
    """A row for each target whose two sides ran. `results` goes by workload, contender and figure."""
    rows = []
    for workload, ours, peer, least, figure in TARGETS:
        mine = results.get((workload, ours.name, figure))
        theirs = results.get((workload, peer.name, figure)) if peer else 1
        if mine is None or theirs is None:
            continue
        more, less = (theirs, mine) if figure.endswith(" ms") else (mine, theirs)
        ratio = more / less if less else None
        rows.append(
            {
                "workload": workload,
                "figure": figure,
                "ours": ours.name,
                "against": peer.name if peer else "-",
                "ratio": ratio,
                "target": least,
                "met": ratio is None or ratio >= least,
            }
        )
    return rows
