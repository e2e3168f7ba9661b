"""What the producers were told, kept outside the database so that no fault can take it along."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

TABLES = {
    # `fate` is the state that the job must end in; or 'either' if it may expire, or 'debounced'.
    "acknowledged": "ref bigint, job bigint, fate text",
    "rolled_back": "ref bigint",
    "cancelled": "job bigint",
    "pauses": "since double precision, until double precision",
}

Rows = Sequence[Sequence[object]]


def note(path: Path, table: str, rows: Rows) -> None:
    with path.open("a") as file:
        file.write(json.dumps([table, rows]) + "\n")


def read(paths: Iterable[Path]) -> dict[str, list[Sequence[object]]]:
    tables: dict[str, list[Sequence[object]]] = defaultdict(list)
    for path in paths:
        with path.open() as file:
            for table, rows in map(json.loads, file):
                tables[table] += rows
    return tables
