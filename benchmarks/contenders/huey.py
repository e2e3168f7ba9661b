# mypy: disable-error-code="import-not-found"
"""huey on SQLite with `synchronous=FULL`, in one worker thread: more only queue for the write lock."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from huey import SqliteHuey
from huey.consumer import Worker

from benchmarks.contenders.agent import Agent, Lanes


class Huey(Agent):
    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self.huey = SqliteHuey(filename=self.settings["url"].removeprefix("sqlite:///"), fsync=True, results=False)
        handler = {"noop": self.record, "insert": self.insert}[self.settings["handler"]]
        self.task = self.huey.task(name="work")(lambda n: handler(n))
        yield
        self.huey.storage.close()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        stop = threading.Event()
        worker = Worker(self.huey, stop, default_delay=0.01, max_delay=0.01, backoff=1)

        def consume() -> None:
            while not stop.is_set():
                worker.loop()

        thread = threading.Thread(target=consume, daemon=True)
        thread.start()
        yield
        stop.set()
        thread.join()

    def insert(self, n: int) -> None:
        # Its own connection keeps its page cache warm, which a second one would spoil.
        self.huey.storage.sql(self.settings["insert"].replace("$1", "?"), (n,), commit=True)
        self.record(n)

    async def enqueue(self, n: int, lane: str | None) -> None:
        self.task(n)

    async def enqueue_many(self, first: int, lanes: Lanes) -> None:
        self.task.map(range(first, first + len(lanes)))


if __name__ == "__main__":
    Huey.main()
