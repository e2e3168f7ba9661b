"""Finds the driver's connection behind a SQLAlchemy session or connection."""


async def driver_connection(connection: object) -> object:
    return connection
