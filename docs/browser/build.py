"""Puts the example page, Pyodide and the Python packages in one folder, for any static server."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import PathDistribution
from pathlib import Path
from zipfile import Path as ZipPath

from packaging.requirements import Requirement

HERE = Path(__file__).resolve().parent
PAGE = ("index.html", "python.js", "reminders.py")
PYODIDE = "pyodide@314"


def build(site: Path) -> None:
    """Pyodide and the dependencies are downloaded only if `site` does not have them yet."""
    site.mkdir(parents=True, exist_ok=True)
    for name in PAGE:
        shutil.copy(HERE / name, site)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        pip("wheel", "--no-deps", "--wheel-dir", scratch, HERE.parents[1])
        shutil.copy(next(scratch.glob("*.whl")), site / "asyncjobs.whl")

        requirements = requirements_of(site / "asyncjobs.whl")
        wanted, contents = "\n".join([PYODIDE, *requirements]), site / "contents.txt"
        if not contents.exists() or contents.read_text() != wanted:
            contents.unlink(missing_ok=True)
            add_pyodide(site, scratch)
            add_dependencies(site, scratch, requirements)
            contents.write_text(wanted)


def requirements_of(wheel: Path) -> list[str]:
    """What the wheel needs under Pyodide. pip would judge its markers by the Python that runs pip."""
    metadata = next(entry for entry in ZipPath(wheel).iterdir() if entry.name.endswith(".dist-info"))
    environment = {"sys_platform": "emscripten", "platform_system": "Emscripten", "extra": ""}
    requirements = map(Requirement, PathDistribution(metadata).requires or [])
    return [
        str(each).partition(";")[0] for each in requirements if not each.marker or each.marker.evaluate(environment)
    ]


def add_pyodide(site: Path, scratch: Path) -> None:
    options = "--no-save", "--no-audit", "--no-fund", "--loglevel=error", f"--prefix={scratch}"
    subprocess.run([shutil.which("npm") or "npm", "install", *options, PYODIDE], check=True)
    shutil.copytree(scratch / "node_modules" / "pyodide", site / "pyodide", dirs_exist_ok=True)


def add_dependencies(site: Path, scratch: Path, requirements: list[str]) -> None:
    runtime = json.loads((site / "pyodide" / "pyodide-lock.json").read_text())["info"]
    platform = f"--platform=pyemscripten_{runtime['abi_version']}_wasm32", f"--python-version={runtime['python']}"
    pip("install", "--target", scratch / "packages", "--only-binary=:all:", "--no-compile", *platform, *requirements)
    shutil.make_archive(str(site / "dependencies"), "zip", scratch / "packages")


def pip(*arguments: object) -> None:
    quiet = "--quiet", "--disable-pip-version-check"
    subprocess.run([sys.executable, "-m", "pip", *quiet, *map(str, arguments)], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="the folder to fill")
    build(parser.parse_args().site)
