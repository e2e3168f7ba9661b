"""Marks that run a test on one dialect, with `database`, `connect` and `jobs` following it."""

import pytest

only_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
