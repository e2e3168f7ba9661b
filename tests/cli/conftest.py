import asyncio
import sys

import pytest

from tests.cli.kit import run


@pytest.fixture
def cli(database):
    """`await cli("list", "--json")` runs the command on `database`."""

    def cli(*arguments, **options):
        return asyncio.to_thread(run, "--database", database.url, *arguments, **options)

    return cli


@pytest.fixture
def write_app(tmp_path, monkeypatch):
    """`write_app(source)` makes the module `shop` in the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield (tmp_path / "shop.py").write_text
    sys.modules.pop("shop", None)
