"""PgBouncer in transaction mode, in front of one database."""

import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.postgres import HOST, free_port, unprivileged
from tests.support.waiting import eventually

_CONFIG = """
[databases]
pooled = host={url.hostname} port={url.port} dbname={name}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""


@asynccontextmanager
async def pgbouncer(database_url):
    """Gives the URL to connect to."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed: `apt-get install pgbouncer` or `brew install pgbouncer`"
    url, port, account = urlsplit(database_url), free_port(), unprivileged()
    with tempfile.TemporaryDirectory(prefix="asyncjobs-pgbouncer-") as name:
        folder = Path(name)
        (folder / "users").write_text(f'"{url.username}" "{url.password}"\n')
        (folder / "config").write_text(_CONFIG.format(url=url, name=url.path[1:], host=HOST, port=port))
        if account:
            os.chown(folder, account["user"], account["group"])
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen([program, "config"], cwd=folder, stdout=log, stderr=log, **account) as process,
        ):
            try:
                await eventually(lambda: process.poll() is not None or "process up" in (folder / "log").read_text())
                assert process.poll() is None, (folder / "log").read_text()
                yield f"postgresql://{url.username}:{url.password}@{HOST}:{port}/pooled"
            finally:
                process.kill()
