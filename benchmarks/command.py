"""What every command shares: its options, its databases, its progress bar and its output."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import asyncpg
import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from asyncjobs import ConfigurationError
from asyncjobs._durations import to_seconds
from benchmarks import report
from benchmarks.database import open_database
from benchmarks.postgres import PostgresUnavailable
from benchmarks.report import Table
from benchmarks.trial import Bench

Measure = Callable[..., Coroutine[Any, Any, list[Table]]]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
POSITIVE = click.IntRange(min=1)
PLOT_FORMATS = (".png", ".svg", ".pdf")


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: str | float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return to_seconds(value, "it", positive=True)
        except ConfigurationError as error:
            self.fail(str(error), param, ctx)


def several(flag: str, kind: click.ParamType[Any], default: Sequence[object], help: str) -> Decorator:
    """An option that takes a list: repeated, or with commas."""

    def split(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[Any]:
        return list(dict.fromkeys(kind(part.strip(), option, context) for text in given for part in text.split(",")))

    return click.option(
        flag, multiple=True, default=[",".join(map(str, default))], callback=split, metavar="LIST", help=help
    )


def some_of(flag: str, names: Sequence[str]) -> Decorator:
    return several(flag, click.Choice(names, case_sensitive=False), names, "Which to run.")


def _output(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Refuse now a file that could not be written after minutes of measuring."""
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    if path and option.name == "plot" and path.suffix.lower() not in PLOT_FORMATS:
        raise click.BadParameter(f"the name must end in one of {', '.join(PLOT_FORMATS)}")
    return path


def benchmark(
    name: str, *, seconds: float, databases: Sequence[str] = ("sqlite",)
) -> Callable[[Measure], click.Command]:
    """Make a command of `async def measure(bench, **its own options)`, which is run once for each database."""
    file = click.Path(dir_okay=False, writable=True, path_type=Path)

    def decorate(measure: Measure) -> click.Command:
        @click.command(name, context_settings={"show_default": True})
        @click.option(
            "--database",
            multiple=True,
            default=databases,
            metavar="sqlite|postgres|URL",
            help="A throwaway database, or your own. On your PostgreSQL it makes and drops schemas of its own; for "
            "your SQLite file it uses a temporary one in the same folder. Repeatable.",
        )
        @click.option("--seconds", type=Duration(), default=seconds, help="How long each trial measures.")
        @click.option(
            "--loop",
            type=click.Choice(["uvloop", "asyncio"], case_sensitive=False),
            default="asyncio" if sys.platform == "win32" else "uvloop",
            help="The event loop of every Python producer and worker.",
        )
        @click.option("--json", type=file, callback=_output, help="Write the results here too.")
        @click.option("--plot", type=file, callback=_output, help="Draw the results here: .png, .svg or .pdf.")
        @wraps(measure)
        def command(
            database: Sequence[str], seconds: float, loop: str, json: Path | None, plot: Path | None, **options: Any
        ) -> None:
            # So that a plain `kill` cleans up as Ctrl-C does.
            signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
            about, tables = report.environment() | {"loop": loop, "seconds": seconds}, []
            for choice in database:
                with _plain_errors(), open_database(choice) as opened, _progress() as progress:
                    about[opened.name] = asyncio.run(opened.version())
                    bench = Bench(opened, seconds, loop, progress, progress.add_task(opened.name))
                    measured = asyncio.run(measure(bench, **options))
                for table in measured:
                    tables.append(replace(table, title=f"{table.title} ({opened.name})"))
                    report.show(tables[-1])
            if not tables:
                raise click.UsageError("These options leave nothing to run on this database.")
            click.echo("; ".join(f"{name}: {value}" for name, value in about.items()))
            if json:
                report.write_json(json, about | {"options": options}, tables)
            if plot:
                report.write_plot(plot, tables)

        return command

    return decorate


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ConfigurationError, PostgresUnavailable, asyncpg.InsufficientPrivilegeError) as error:
        raise click.ClickException(str(error)) from None


def _progress() -> Progress:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    # Redrawn seldom, to leave the cores to the contenders.
    return Progress(*columns, console=Console(stderr=True, highlight=False), transient=True, refresh_per_second=1)
