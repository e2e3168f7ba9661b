"""A command's results, as tables for the terminal, JSON and a plot."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import rich.table
from rich import box
from rich.console import Console

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    labels: Sequence[str] = ()
    """The columns that name a row's bar in the plot."""
    plotted: Sequence[str] = ()
    """The columns that get a panel in the plot."""
    notes: Sequence[str] = ()


def environment() -> Row:
    return {
        "asyncjobs": version("asyncjobs-sql"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
    }


def show(table: Table) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    grid = rich.table.Table(title=table.title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for column, value in table.rows[0].items():
        grid.add_column(column, justify="left" if isinstance(value, str) else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_cell, row.values()))
    console.print(grid)
    for note in table.notes:
        console.print(note, soft_wrap=True)
    console.print()


def write_json(path: Path, about: Row, tables: Sequence[Table]) -> None:
    listed = [{"title": table.title, "rows": table.rows, "notes": table.notes} for table in tables]
    path.write_text(json.dumps({"environment": about, "tables": listed}, indent=2) + "\n")


def write_plot(path: Path, tables: Sequence[Table]) -> None:
    from matplotlib.figure import Figure  # Slow to import, and most runs draw nothing.

    panels = [(table, column) for table in tables for column in table.plotted]
    heights = [len(table.rows) + 3 for table, _ in panels]
    figure = Figure(figsize=(9, 0.27 * sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(panels), height_ratios=heights)
    palette: dict[object, str] = {}
    for place, (table, column) in enumerate(panels):
        rows = [row for row in table.rows if row[column] is not None]
        names = [", ".join(_label(label, row[label]) for label in table.labels) for row in rows]
        colours = [palette.setdefault(row[table.labels[0]], f"C{len(palette)}") for row in rows]
        axes = figure.add_subplot(grid[place])
        bars = axes.barh(range(len(rows)), [row[column] for row in rows], tick_label=names, color=colours)
        axes.bar_label(bars, [_cell(row[column]) for row in rows], padding=3)
        axes.set_title(f"{table.title}: {column}", loc="left", fontsize="medium", fontweight="bold")
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def _label(column: str, value: object) -> str:
    return value if isinstance(value, str) else f"{column} {_cell(value)}"


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "NO"
        case int():
            return f"{value:,}"
        case float() if 0.95 < value < 1:
            return f"{value:.4f}"  # Jain's index lives here.
        case float():
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        case _:
            return str(value)
