"""Brings a database up to what this version needs."""

import shlex

from asyncjobs._errors import MigrationError
from asyncjobs._store.catalog import Catalog
from asyncjobs._store.driver import Call, Driver


async def pending(driver: Driver) -> list[str]:
    """The names of what is missing. What a newer version has added does not matter."""
    installed = (await driver.read("migrate.installed", {}))[0][0]
    return await _missing(driver.catalog, driver.read) if installed else list(driver.catalog.migrations())


async def migrate(driver: Driver) -> None:
    """Apply what is missing, all or nothing. Needs no rights when nothing is."""
    if not await pending(driver):
        return
    async with driver.transaction() as session:
        await session.script("migrate.prepare")
        names = await _missing(driver.catalog, session.call)  # a rival may have got the lock first
        for name in names:
            await session.run_script(_script(driver.catalog, name))
        await session.commit()


async def pending_sql(driver: Driver) -> str:
    """What `migrate` would run, for someone else to run. Takes a driver that is not open."""
    catalog = driver.catalog
    names = list(catalog.migrations())
    if driver.exists():
        try:
            await driver.open(create=False)
            names = await pending(driver)
        finally:
            await driver.close()
    steps = [catalog.script("migrate.prepare"), *(_script(catalog, name) for name in names)]
    script = [catalog.script("transaction.begin"), *steps, catalog.script("transaction.commit")]
    return "\n".join(script) if names else ""


def needed(driver: Driver, reason: str) -> MigrationError:
    database = shlex.quote(driver.display) if "://" in driver.display else "URL"
    schema = "" if driver.catalog.schema == "asyncjobs" else f" --schema {driver.catalog.schema}"
    return MigrationError(f"{reason}; run: asyncjobs migrate --database {database}{schema}")


async def uninstall(driver: Driver) -> None:
    async with driver.transaction() as session:
        await session.script("migrate.uninstall")
        await session.commit()


async def _missing(catalog: Catalog, call: Call) -> list[str]:
    applied = {row[0] for row in await call("migrate.applied", {})}
    return [name for name in catalog.migrations() if name not in applied]


def _script(catalog: Catalog, name: str) -> str:
    return catalog.migrations()[name] + catalog.script("migrate.record", migration=name)
