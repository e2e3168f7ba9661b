"""A PostgreSQL server that lives for one test run or benchmark."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

HOST = "127.0.0.1"
SUPERUSER = "postgres"
START_TIMEOUT = 120


class PostgresUnavailable(RuntimeError):
    """PostgreSQL is not installed, or did not start."""


def find_binaries() -> Path:
    """The folder that holds `initdb` and `postgres`; `ASYNCJOBS_POSTGRES_BIN` picks a build."""
    if chosen := os.environ.get("ASYNCJOBS_POSTGRES_BIN"):
        if not _holds_server(Path(chosen)):
            raise PostgresUnavailable(f"ASYNCJOBS_POSTGRES_BIN is {chosen}, which does not hold initdb and postgres.")
        return Path(chosen).resolve()

    folders = []
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if pg_config := shutil.which("pg_config"):
        folders.append(Path(subprocess.run([pg_config, "--bindir"], capture_output=True, text=True).stdout.strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin"), reverse=True)
    for folder in filter(_holds_server, folders):
        return folder
    raise PostgresUnavailable(
        "PostgreSQL's server is not installed. Install it (`apt-get install postgresql`, `dnf install "
        "postgresql-server` or `brew install postgresql`), or set ASYNCJOBS_POSTGRES_BIN to the folder with initdb."
    )


def _holds_server(folder: Path) -> bool:
    return (folder / "initdb").is_file() and (folder / "postgres").is_file()


def free_port() -> int:
    """A loopback port that nothing listens on now."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def unprivileged() -> dict[str, Any]:
    """Keywords that make `subprocess` drop root, which PostgreSQL refuses to run as."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class ThrowawayPostgres:
    """A server on a free loopback port, with its data in a temporary folder that goes when the block ends.

    `settings` are server settings, such as `{"fsync": "off"}`. The port and data outlive `stop` and `crash`.
    """

    def __init__(self, settings: Mapping[str, object] | None = None) -> None:
        self.binaries = find_binaries()
        self.port = free_port()
        # Other users of the machine can reach the port, and a superuser can run programs.
        self.password = secrets.token_hex(12)
        self.url = f"postgresql://{SUPERUSER}:{self.password}@{HOST}:{self.port}/postgres"
        self._settings = {"listen_addresses": HOST, "unix_socket_directories": "", **(settings or {})}
        self._server: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="asyncjobs-postgres-"))
        try:
            self._create_cluster()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.crash()
        finally:
            shutil.rmtree(self._folder)

    @property
    def log(self) -> str:
        """All that the server has logged."""
        return (self._folder / "log").read_text(errors="replace")

    def start(self) -> None:
        """Start the server if it is down, and return once it accepts connections."""
        if self._server is None:
            settings = {**self._settings, "port": self.port}
            self._server = self._launch("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        deadline = time.monotonic() + START_TIMEOUT
        while not self._is_ready(self._server):
            if self._server.poll() is not None or time.monotonic() > deadline:
                self.crash()
                raise PostgresUnavailable(f"PostgreSQL did not start:\n{self.log[-2000:]}")
            time.sleep(0.02)

    def stop(self) -> None:
        """Shut down cleanly, ending every session (`pg_ctl stop -m fast`)."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Stop at once with no checkpoint, so that `start` has to recover from the WAL (`-m immediate`)."""
        self._end(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def _create_cluster(self) -> None:
        (self._folder / "password").write_text(self.password)
        if account := unprivileged():
            for path in (self._folder, self._folder / "password"):
                os.chown(path, account["user"], account["group"])
        # md5 because SCRAM adds milliseconds of hashing to every connection.
        login = ("--username", SUPERUSER, "--pwfile", "password", "--auth", "md5")
        if self._launch("initdb", *login, "--encoding", "UTF8", "--no-locale", "--no-sync").wait() != 0:
            raise PostgresUnavailable(f"initdb failed:\n{self.log[-2000:]}")

    def _launch(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self.binaries / program, "-D", self._folder / "data", *arguments],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **unprivileged(),
            )

    def _is_ready(self, server: subprocess.Popen[bytes]) -> bool:
        """Read the status as pg_ctl does: the pid file's first line is the pid, and its eighth the status."""
        try:
            lines = (self._folder / "data" / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) >= 8 and lines[0] == str(server.pid) and lines[7].strip() == "ready"

    def _end(self, signum: signal.Signals) -> None:
        if self._server is not None:
            self._server.send_signal(signum)
            self._server.wait()
            self._server = None
