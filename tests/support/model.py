"""What the store should do, in plain Python. tests/test_store_model.py holds the real one to it."""

from dataclasses import dataclass, replace
from itertools import count

LEASE = 2  # hours, like every duration here


@dataclass(frozen=True)
class Order:
    """One item of an enqueue."""

    kind: str
    value: int
    lane: str | None
    queue: str
    priority: int
    #: Below zero, it is given as a time in the past.
    delay: int
    expires: int | None
    #: None for a plain enqueue, "payload" for `unless_waiting`, or else the `key`.
    key: str | None
    replace: bool


@dataclass
class Row:
    order: Order
    #: The hour, and the moment within it.
    run_at: tuple[int, int]
    expires_at: int | None = None
    work: tuple | None = None
    state: str = "waiting"
    attempts: int = 0
    failures: int = 0
    held_at: tuple[int, int] | None = None
    token: int | None = None
    leased_until: int | None = None
    cancelling: bool = False
    suspect: bool = False


class Model:
    def __init__(self):
        self.rows = {}
        self.paused = set()
        self.hour = 0
        #: The ids of the jobs whose writes have been committed.
        self.effects = []
        self._used_ids = {0}
        self._moments = count()

    def ids(self, *states):
        return [id for id, row in self.rows.items() if row.state in states]

    def enqueue(self, orders, answers):
        """The store chooses the ids, so this checks its answers."""
        moment, twins = next(self._moments), {}
        for id in self.ids("waiting"):
            if not self._is_expired(self.rows[id]):
                twins[self.rows[id].work] = id
        for order, answer in zip(orders, answers, strict=True):
            work = order.key and (order.kind, order.lane, order.value if order.key == "payload" else order.key)
            row = Row(order, (self.hour + order.delay, moment), order.expires and self.hour + order.expires, work)
            if work is None or work not in twins:
                assert answer is not None, "turned away without a twin"
                assert answer > max(self._used_ids), "ids must rise"
                self._used_ids.add(answer)
                self.rows[answer], twins[work] = row, answer
            elif order.replace:
                assert answer == twins[work]
                twin = self.rows[answer]
                twin.order = replace(twin.order, value=order.value)
                twin.run_at, twin.expires_at = row.run_at, row.expires_at
            else:
                assert answer is None, "a second twin waits"

    def claimable(self, *, laned, suspect, kinds, queues):
        """By priority, then due time."""
        found = [
            id
            for id in self.ids("waiting")
            if (row := self.rows[id]).run_at[0] <= self.hour
            and not self._is_expired(row)
            and (row.order.lane is not None, row.suspect) == (laned, suspect)
            and row.order.kind in kinds
            and row.order.queue not in self.paused
            and (queues is None or row.order.queue in queues)
            and (not laned or id == self._next_in(row.order.lane))
        ]
        return sorted(found, key=lambda id: (-self.rows[id].order.priority, self.rows[id].run_at, id))

    def start(self, id, token):
        row = self.rows[id]
        row.state, row.attempts, row.work = "running", row.attempts + 1, None
        self.lease(id, token)

    def lease(self, id, token):
        self.rows[id].token, self.rows[id].leased_until = token, self.hour + LEASE

    def owns(self, id, token):
        return id in self.ids("running") and self.rows[id].token == token

    def lapsed(self, kinds):
        running = {id: self.rows[id] for id in self.ids("running")}
        return {
            id
            for id, row in running.items()
            if row.leased_until <= self.hour and (row.order.kind in kinds or row.cancelling)
        }

    def end(self, endings):
        """Takes (id, token, ending) for each run, and returns the ids that the fence lets through."""
        moment, accepted = next(self._moments), set()
        for id, token, ending in endings:
            if not self.owns(id, token) or (self.rows[id].cancelling and ending.state != "cancelled"):
                continue
            accepted.add(id)
            row = self.rows[id]
            row.state, row.token, row.cancelling = ending.state, None, False
            row.attempts -= ending.refund
            row.failures += ending.failed
            row.suspect = row.suspect if ending.suspect is None else ending.suspect
            if ending.delay is not None:
                row.held_at = (row.held_at or row.run_at) if ending.hold else None
                row.run_at = (self.hour + ending.delay, moment)
            if ending.state == "completed":
                self.effects.append(id)
        return accepted

    def expired(self):
        return [id for id in self.ids("waiting") if self._is_expired(self.rows[id])]

    def cancel(self, id):
        if id in self.ids("running"):
            self.rows[id].cancelling = True
        elif id in self.ids("waiting"):
            self.rows[id].state = "cancelled"
        else:
            return False
        return True

    def retry(self, id):
        now = (self.hour, next(self._moments))
        if id in self.ids("waiting"):
            self.rows[id].run_at = min(self.rows[id].run_at, now)
        elif id in self.ids("dead", "cancelled"):
            self.rows[id] = Row(self.rows[id].order, now, failures=self.rows[id].failures)
        else:
            return False
        return True

    def delete(self, id):
        return id not in self.ids("running") and self.rows.pop(id, None) is not None

    def _is_expired(self, row):
        return row.expires_at is not None and row.expires_at <= self.hour

    def _next_in(self, lane):
        if any(self.rows[id].order.lane == lane for id in self.ids("running")):
            return None
        waiting = [id for id in self.ids("waiting") if self.rows[id].order.lane == lane]
        return min(waiting, key=lambda id: (self.rows[id].held_at or self.rows[id].run_at, id))


@dataclass(frozen=True)
class Ending:
    """How a run ends. Without a delay, a job that goes back to wait keeps its place."""

    state: str = "waiting"
    failed: bool = False
    delay: int | None = None
    refund: bool = False
    hold: bool = False
    suspect: bool | None = None
