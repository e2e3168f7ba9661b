"""`python -m benchmarks dashboard`, at a tiny size."""

import json


async def test_it_times_every_page(database, spawn, tmp_path):
    options = ["--rows", 1000, "--seconds", 0.001, "--database", database.url, "--json", tmp_path / "pages.json"]
    assert await spawn("-m", "benchmarks", "dashboard", *options).wait(timeout=100) == 0
    (table,) = json.loads((tmp_path / "pages.json").read_text())["tables"]
    assert {"/", "/jobs", "/jobs/500", "/lanes", "/schedules"} <= {row["page"] for row in table["rows"]}
