"""Imports what `module:name` stands for."""

import os
import re
import sys
import traceback
from importlib import import_module
from operator import attrgetter

import click

from asyncjobs._log import summary

_PATH = re.compile(r"(?:\.[/\\])?(\w[\w./\\-]*?)(?:\.py)?(?:\s*:\s*(\w[\w.]*))?")


def import_object(path: str, *, default_name: str) -> object:
    """`shop.queue:jobs`, which may also be spelled `shop/queue.py:jobs`, with the current folder importable."""
    match = _PATH.fullmatch(path.strip())
    if match is None:
        raise click.UsageError(f"{path!r} is not an import path; write module:name, as in app:{default_name}")
    module_name, name = re.sub(r"[/\\]", ".", match[1]), match[2] or default_name
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = import_module(module_name)
    except Exception as error:
        raise click.UsageError(f"cannot import {module_name}: {_explain(error, module_name)}") from None
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise click.UsageError(f"module {module_name} has nothing named {name!r}") from None


def _explain(error: Exception, module_name: str) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        return f"there is no module {error.name!r} in this folder or environment; write module:name"
    imports = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return " ".join(summary(error).split()) + (f" ({imports[-1].filename}:{imports[-1].lineno})" if imports else "")
