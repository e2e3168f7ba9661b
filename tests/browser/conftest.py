"""The example page, built as its docs say, served on loopback and opened in Chromium."""

import fcntl
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.processes import ROOT

FLAGS = ["--disable-gpu", "--disable-quic"]  # Playwright's own flags already keep Chromium off the network
# Starting Python takes a page some seconds, and far more on a loaded machine.
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A copy of the built site, since pytest's processes share the cache."""
    cache = ROOT / ".cache" / "browser"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([sys.executable, ROOT / "docs/browser/build.py", cache], check=True)
        return shutil.copytree(cache, tmp_path_factory.mktemp("browser") / "site")


@pytest.fixture(scope="session")
def origin(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def launch():
    """`await launch(folder)` starts Chromium with the profile in that folder."""
    executable = shutil.which("chromium") or pytest.fail("chromium is not on PATH: tests/run --browser installs it")
    async with async_playwright() as playwright:

        async def launch(profile):
            browser = await playwright.chromium.launch_persistent_context(
                profile, executable_path=executable, args=FLAGS
            )
            browser.set_default_timeout(PATIENCE_MS)
            browser.on("console", lambda message: print(message.text))
            browser.on("weberror", lambda error: print(error.error))
            return browser

        yield launch
