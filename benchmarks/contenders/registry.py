"""The queues under test: how to install and start each one, and where its unfinished jobs are."""

import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import ROOT

VENV = ROOT / ".cache/peers/python"
NODE = ROOT / ".cache/peers/node"
NODE_MODULES = NODE / "node_modules"
PEER_PYTHON = str(Path(sysconfig.get_path("scripts", "venv", {"base": str(VENV)})) / "python")


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str]
    unfinished: str
    """What follows FROM to select its waiting and running jobs. `{prefix}` stands for the trial's own schema."""
    packages: Sequence[str] = ()

    def install(self) -> None:
        """Fetch a peer into .cache/, unless these very packages are already there."""
        stamp, wanted = ROOT / f".cache/peers/{self.name}.installed", " ".join(self.packages)
        if not self.packages or (stamp.exists() and stamp.read_text() == wanted):
            return
        if self.command[0] == "node":
            NODE.mkdir(parents=True, exist_ok=True)
            self._run("npm", "install", "--no-package-lock", "--prefix", str(NODE), *self.packages)
        else:
            self._run(sys.executable, "-m", "venv", str(VENV))
            self._run(PEER_PYTHON, "-m", "pip", "install", "uvloop; sys_platform != 'win32'", *self.packages)
        stamp.write_text(wanted)

    def _run(self, program: str, *arguments: str) -> None:
        if not (path := shutil.which(program)):
            raise click.ClickException(f"{self.name} needs {program}. Install it, or choose others with --contender.")
        if (done := subprocess.run([path, *arguments], capture_output=True, text=True)).returncode:
            raise click.ClickException(f"Could not install {self.name}:\n{done.stderr}")


OURS = Contender("asyncjobs", (sys.executable, "-m", "benchmarks.contenders.ours"), "{prefix}jobs")
PGQUEUER = Contender(
    "pgqueuer",
    (PEER_PYTHON, "-m", "benchmarks.contenders.pgqueuer"),
    "{prefix}pgqueuer",
    ("pgqueuer[asyncpg]~=1.6.0",),
)
PROCRASTINATE = Contender(
    "procrastinate",
    (PEER_PYTHON, "-m", "benchmarks.contenders.procrastinate"),
    "{prefix}procrastinate_jobs WHERE status IN ('todo', 'doing')",
    ("procrastinate~=3.10.0", "psycopg[binary]", "asyncpg"),
)
GRAPHILE = Contender(
    "graphile-worker",
    ("node", "benchmarks/contenders/graphile.cjs"),
    "{prefix}_private_jobs",
    ("graphile-worker@0.17",),
)
HUEY = Contender("huey", (PEER_PYTHON, "-m", "benchmarks.contenders.huey"), "task", ("huey~=3.6.0",))
