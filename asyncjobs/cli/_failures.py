"""Turns what goes wrong into one line and an exit code."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

import click

from asyncjobs import AsyncJobsError, DatabaseUnavailable, JobNotFound, MigrationError
from asyncjobs._log import discreet, printable


class Exit(IntEnum):
    NOT_DONE = 1
    BAD_INPUT = 2
    DATABASE_FAILED = 3
    NOT_MIGRATED = 4
    INTERRUPTED = 130


_CODES = {
    JobNotFound: Exit.NOT_DONE,
    DatabaseUnavailable: Exit.DATABASE_FAILED,
    MigrationError: Exit.NOT_MIGRATED,
}
_HOLDS_PASSWORD = re.compile(r":.*@|password=", re.IGNORECASE)


@contextmanager
def reported(arguments: Sequence[str]) -> Iterator[None]:
    """Exit with one line for every failure but a bug, which keeps its traceback."""
    try:
        yield
        return
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(Exit.INTERRUPTED)
    except click.ClickException as error:
        message, code = error.format_message(), error.exit_code
    except AsyncJobsError as error:
        message, code = str(error), _CODES.get(type(error), Exit.BAD_INPUT)
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(("asyncpg", "sqlite3")):
            raise
        message, code = discreet(error), Exit.DATABASE_FAILED
    click.echo(f"Error: {printable(_without_passwords(message, arguments))}", err=True)
    sys.exit(code)


def _without_passwords(message: str, arguments: Sequence[str]) -> str:
    """A URL that was typed in the wrong place gets quoted like any other bad argument."""
    for argument in arguments:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if _HOLDS_PASSWORD.search(value):
            for spelling in (value.strip(), repr(value.strip())[1:-1]):
                message = message.replace(spelling, "<hidden: it may hold a password>")
    return message
