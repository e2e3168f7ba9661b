"""Runs the examples of one page of the docs: `python -m tests.support.pages PAGE [POSTGRES_URL]`."""

import ast
import asyncio
import inspect
import os
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_BLOCK = re.compile(r"(<!-- postgres -->\s*)?^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    #: After as many empty lines as come before it, so that a traceback points into the page.
    source: str
    needs_postgres: bool


def examples(page):
    text = page.read_text(encoding="utf-8")
    return [
        Example("\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2]), bool(block[1]))
        for block in _BLOCK.finditer(text)
    ]


def run(page, postgres_url=None):
    script = sys.modules["__main__"] = ModuleType("__main__")
    with asyncio.Runner() as runner:
        for example in examples(Path(page)):
            os.environ["ASYNCJOBS_DATABASE"] = postgres_url if example.needs_postgres else "sqlite:///app.db"
            code = compile(example.source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(awaiting := eval(code, vars(script))):
                runner.run(awaiting)
        for name, test in list(vars(script).items()):
            if name.startswith("test_") and inspect.iscoroutinefunction(test):
                runner.run(test())


if __name__ == "__main__":
    run(*sys.argv[1:])
