"""`python -m benchmarks chaos`."""

import signal
import tempfile
from pathlib import Path

import click
import uvloop
from rich.console import Console

from benchmarks import report
from benchmarks.chaos.faults import POSTGRES_FAULTS, SQLITE_FAULTS
from benchmarks.chaos.run import Plan, Run, Verdict
from benchmarks.chaos.site import open_site
from benchmarks.command import some_of
from benchmarks.postgres import PostgresUnavailable

_FAULTS = {"postgres": POSTGRES_FAULTS, "sqlite": SQLITE_FAULTS}
_EXAMPLES = 5


@click.command(context_settings={"show_default": True})
@some_of("--database", list(_FAULTS))
@click.option("--seconds", type=click.FloatRange(min=0), default=30, help="Go on for at least this long.")
@click.option("--jobs", type=click.IntRange(min=0), default=0, help="Go on until this many jobs have ended.")
@click.option("--faults", type=click.IntRange(min=0), default=0, help="Go on until there have been this many faults.")
@click.option("--seed", type=int, default=1, help="Decides the work and the order of faults, but not their timing.")
@some_of("--only", list(POSTGRES_FAULTS | SQLITE_FAULTS))
def chaos(database: list[str], seconds: float, jobs: int, faults: int, seed: int, only: list[str]) -> None:
    """Run a bank while its workers and database fail, then prove that nothing was lost or doubled.

    It uses only a server and files that it creates itself.
    """
    # So that a plain `kill` cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    weights = {name: {fault: n for fault, n in _FAULTS[name].items() if fault in only} for name in database}
    for name in database:
        if not weights[name]:
            raise click.BadParameter(f"the faults of {name} are {', '.join(_FAULTS[name])}", param_hint="--only")
    broken = []
    for name in database:
        verdict = _run(name, Plan(seconds, jobs, faults, weights[name], seed))
        for promise, breaches in verdict.breaches.items():
            if breaches:
                broken.append(f"{name}: {promise}: {', '.join(breaches[:_EXAMPLES])}")
    if broken:
        raise click.ClickException("\n".join(["These promises were broken.", *broken]))


def _run(database: str, plan: Plan) -> Verdict:
    try:
        with (
            tempfile.TemporaryDirectory(prefix="asyncjobs-chaos-") as folder,
            open_site(database, Path(folder)) as site,
            Console(stderr=True).status("starting", refresh_per_second=1) as status,
        ):
            verdict = uvloop.run(Run(site, plan, Path(folder), status.update).verdict())
    except PostgresUnavailable as error:
        raise click.ClickException(str(error)) from None
    figures = [{"figure": name, "count": count} for name, count in verdict.figures.items()]
    report.show(report.Table(f"{site.name}, seed {plan.seed}", figures))
    promises = [
        {"promise": name, "kept": not found, "breaches": len(found)} for name, found in verdict.breaches.items()
    ]
    report.show(report.Table("Promises", promises))
    return verdict
