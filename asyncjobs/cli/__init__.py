"""The `asyncjobs` command."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from asyncjobs.cli._failures import reported
from asyncjobs.cli._target import database_option, schema_option

# A command's module is imported when it is called, so that none pays for another's libraries.
_MODULES = {
    "demo": "_demo",
    "worker": "_worker",
    "migrate": "_migrate",
    "stats": "_stats",
    "list": "_records",
    "show": "_records",
    "enqueue": "_enqueue",
    "retry": "_steer",
    "cancel": "_steer",
    "delete": "_steer",
    "pause": "_pause",
    "resume": "_pause",
    "schedules": "_schedules",
    "dashboard": "_dashboard",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.strip().lower()
        if name not in _MODULES:
            return None
        members = vars(import_module(f"{__name__}.{_MODULES[name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == name)

    def main(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # jobs hold text that the locale may lack
        options["standalone_mode"] = False
        with reported(sys.argv[1:] if args is None else args):
            sys.exit(super().main(args, *others, **options))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@database_option
@schema_option
@click.version_option(package_name="asyncjobs-sql", message="asyncjobs %(version)s")
def main() -> None:
    """Durable background jobs for asyncio, kept in your own PostgreSQL or SQLite.

    New here? Run `asyncjobs demo`.
    """
