"""The reading of SQLite's log, which needs no browser."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from asyncjobs._store.sqlite.browser.wal import committed

GROW = "INSERT INTO t VALUES (randomblob(60000))"
SCRIPTS = [
    "INSERT INTO t VALUES (1)",
    GROW,
    "DELETE FROM t",
    "VACUUM",
    f"BEGIN; {GROW}; ROLLBACK",
    f"BEGIN; INSERT INTO t VALUES (2); SAVEPOINT s; {GROW}; ROLLBACK TO s; COMMIT",
]
# After the second kind, the log starts over on top of its old frames.
CHECKPOINTS = ["TRUNCATE", "PASSIVE", None]


@given(st.lists(st.tuples(st.sampled_from(SCRIPTS), st.sampled_from(CHECKPOINTS)), max_size=10))
def test_patches_keep_a_copy_equal_to_the_database(steps):
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/a")) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA cache_size = 1")
        copy = bytearray()
        for script, checkpoint in [("CREATE TABLE t (a)", None), *steps]:
            database.executescript(script)
            if patch := committed(Path(folder, "a-wal").read_bytes()):
                copy = copy[: patch.size].ljust(patch.size, b"\0")
                for offset, page in patch.pages.items():
                    copy[offset : offset + len(page)] = page
            if checkpoint:
                database.executescript(f"PRAGMA wal_checkpoint({checkpoint})")
        database.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
        assert copy == Path(folder, "a").read_bytes()
