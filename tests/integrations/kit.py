"""A small SQLAlchemy app."""

import pytest
from sqlalchemy import event, make_url
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "notes"

    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str] = mapped_column(unique=True)


def url_for(database, driver):
    url = make_url(database.url)
    return url.set(drivername=f"{url.drivername}+{driver}")


def on(*drivers):
    """A mark that narrows a test to these drivers."""
    return pytest.mark.parametrize("driver", drivers)


def begin_with(engine, statement):
    """SQLAlchemy's recipe for SQLite transactions that start when it says so."""

    @event.listens_for(engine.sync_engine, "connect")
    def connect(connection, record):
        connection.isolation_level = None

    @event.listens_for(engine.sync_engine, "begin")
    def begin(connection):
        connection.exec_driver_sql(statement)
