"""`asyncjobs demo`."""

import asyncio
import logging
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from asyncjobs import DatabaseUnavailable, Jobs
from asyncjobs._log import log
from asyncjobs._store.location import SqliteLocation, parse_location
from asyncjobs.cli._demo.display import Display
from asyncjobs.cli._demo.shop import CUSTOMERS, ORDERS, Check, Shop
from asyncjobs.cli._output import note
from asyncjobs.cli._signals import on_signals
from asyncjobs.cli._tables import stdout
from asyncjobs.cli._target import demo_database_option, given

_FRAME = 0.06
#: With no new invoice for this long, the demo stops waiting and lets the checks say what is missing.
_PATIENCE = 30.0


@click.command()
@demo_database_option
def demo() -> None:
    """Watch orders become invoices, each exactly once.

    It takes a few seconds, touches no existing job or table, and leaves nothing behind.
    """
    log.setLevel(logging.ERROR)  # the staged failures are in the display
    sys.exit(asyncio.run(_run(given("database"), Display(stdout()))))


async def _run(url: str | None, display: Display) -> int:
    schema = f"asyncjobs_demo_{secrets.token_hex(6)}"
    jobs = Jobs(schema=schema, base_retry_delay=0.15, max_retry_delay=1, max_attempts=5, retention=None, lease=60)
    interrupted: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def interrupt(number: int) -> None:
        if not interrupted.done():
            interrupted.set_result(number)

    # Signals end only the show, so that no number of them can cut the clean-up short.
    with on_signals(interrupt, "SIGINT", "SIGTERM", "SIGHUP"), _venue(url) as (database, place, separator):
        async with jobs.connect(database):
            shop = Shop(jobs, schema + separator)
            try:
                display.title(place)
                passed = await _show(jobs, shop, display, interrupted)
            finally:
                await shop.close()
                await jobs.uninstall()
    if interrupted.done():
        note("Stopped. Nothing was left behind.")
        return 128 + interrupted.result()
    if not passed:
        raise click.ClickException("the demo's checks failed")
    display.heading("Every invoice exists exactly once.", "Nothing was left behind.")
    return 0


@contextmanager
def _venue(url: str | None) -> Iterator[tuple[str | Path, str, str]]:
    """The database, what to call it, and what joins a schema to a table's name there."""
    folder = None
    if url is not None:
        location = parse_location(url)
        if not isinstance(location, SqliteLocation) or os.path.exists(location.path):
            yield url, location.display, "_" if isinstance(location, SqliteLocation) else "."
            return
        # A file of that name could not be removed safely: the app might have begun to use it meanwhile.
        folder = os.path.dirname(location.path)
        if not os.path.isdir(folder):
            raise DatabaseUnavailable(f"cannot open {location.display}: its folder does not exist")
    with TemporaryDirectory(prefix="asyncjobs-demo-", dir=folder) as scratch:
        yield Path(scratch, "demo.db"), "a throwaway SQLite file", "_"


async def _show(jobs: Jobs, shop: Shop, display: Display, interrupted: asyncio.Future[int]) -> bool:
    display.heading("1. Enqueue")
    await shop.open()
    await shop.place_orders()
    display.check(Check(True, f"Saved {ORDERS} orders and their {ORDERS} jobs in one transaction"))
    duplicate = await shop.repeat_first_order()
    display.check(duplicate)

    display.heading("2. Work", f"{len(CUSTOMERS)} customers, a lane each: one job at a time per lane")
    display.line("  Some attempts fail after adding their invoice, which must not be kept.", "dim")
    with display.progress(shop) as report:
        async with jobs.worker(shutdown_grace=0):
            left, moved_at = ORDERS, time.monotonic()
            while left and not interrupted.done() and time.monotonic() - moved_at < _PATIENCE:
                await asyncio.sleep(_FRAME)
                unfinished = sum(queue.waiting + queue.running for queue in (await jobs.stats()).values())
                if unfinished != left:
                    left, moved_at = unfinished, time.monotonic()
                report(await shop.invoiced())
    if interrupted.done():
        return False

    display.heading("3. Check the database")
    checks = await shop.audit()
    for check in checks:
        display.check(check)
    return all(check.passed for check in (duplicate, *checks))
