"""The package as users get it. Its dependencies come from this environment, so no registry is needed."""

import asyncio
import shutil
import subprocess
import sys

from tests.support.processes import ROOT

PIP = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
# The checkout stays importable through its editable install, so the copy must show that it is the one that runs.
DEMO = """
import runpy, sys, asyncjobs
assert asyncjobs.__file__.startswith(sys.argv.pop()), asyncjobs.__file__
runpy.run_path("bin/asyncjobs", run_name="__main__")
"""


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def repository(folder):
    """The work tree as it is now, committed."""
    for name in ("asyncjobs", "sql"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Test"]):
        call("git", *identity, *step, cwd=folder)
    return folder


async def test_the_demo_runs_from_a_wheel_built_from_the_sdist_and_from_a_git_url(tmp_path, spawn):
    source = repository(tmp_path / "source")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    demos = []
    for name, requirement in {"wheel": wheel, "git": f"git+{source.as_uri()}"}.items():
        target = tmp_path / name
        await asyncio.to_thread(call, *PIP, "--target", target, requirement, cwd=tmp_path)
        assert (target / "asyncjobs/py.typed").exists()
        demos.append(spawn("-c", DEMO, "demo", target, cwd=target, env={"PYTHONPATH": str(target)}))
    for demo in demos:
        assert await demo.wait() == 0
        assert "Every invoice exists exactly once" in demo.log
