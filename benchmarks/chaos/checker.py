"""Proves from the database, and from what the producers were told, that every promise was kept."""

import re
from collections.abc import Iterable
from pathlib import Path

from benchmarks.chaos import bank, journal
from benchmarks.chaos.bank import jobs
from benchmarks.chaos.site import Site

_CHECK = re.compile(r"^-- (.+)\n(SELECT[^;]+);", re.MULTILINE)
_FIGURES = {
    "jobs ended": "SELECT count(*) FROM {queue}history",
    "jobs acknowledged": "SELECT count(*) FROM acknowledged",
    "jobs in lanes": "SELECT count(*) FROM {queue}history WHERE lane IS NOT NULL",
    "jobs run again": "SELECT count(*) FROM {queue}history WHERE attempts > 1",
    "jobs that lost a lease": "SELECT count(*) FROM {queue}history WHERE failures LIKE '%LeaseLost%'",
    "jobs cancelled or expired": "SELECT count(*) FROM {queue}history WHERE state = 'cancelled'",
    "jobs dead": "SELECT count(*) FROM {queue}history WHERE state = 'dead'",
    "enqueues rolled back": "SELECT count(*) FROM rolled_back",
}


async def check(site: Site, journals: Iterable[Path]) -> tuple[dict[str, int], dict[str, list[str]]]:
    """The run's figures, and for each promise whatever breaks it."""
    told = journal.read(journals)
    script = Path(__file__).with_name("checks.sql").read_text()
    script = script.format(paused_queue=bank.PAUSED_QUEUE, offer_life=bank.OFFER_LIFE, tick=bank.TICK, **site.words)
    async with jobs.transaction() as transaction:
        for table, columns in journal.TABLES.items():
            await transaction.execute(f"CREATE TABLE {table} ({columns})")
            if told[table]:
                await site.load(transaction.connection, table, told[table])
        await transaction.execute("CREATE INDEX ledger_job ON ledger (job)")
        await transaction.execute("ANALYZE")
        figures = {name: await transaction.fetchval(site.sql(query)) for name, query in _FIGURES.items()}
        return figures, {
            promise: [str(tuple(row)) for row in await transaction.fetch(query)]
            for promise, query in _CHECK.findall(script)
        }
