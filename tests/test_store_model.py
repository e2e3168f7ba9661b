"""Drives the real store and tests/support/model.py through the same random steps, and compares them after each."""

import asyncio
import json
import sys
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import wraps
from itertools import product

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from asyncjobs import Job, Jobs, State
from asyncjobs._run import Workplace
from asyncjobs._store import transitions
from asyncjobs._store.driver import Purpose
from asyncjobs._store.outcome import Outcome, Unclaimed
from asyncjobs._store.writes import Batch
from asyncjobs._worker.janitor import Janitor
from tests.support.model import LEASE, Ending, Model, Order

HOUR = 3600  # so long that the real time which a test takes decides nothing but order
# Shrinking a failure can outlast the time that a test is given.
SETTINGS = settings(max_examples=30, stateful_step_count=30, phases=[Phase.generate])


class Red(Job):
    value: int


class Blue(Job):
    value: int


TYPES = {"Red": Red, "Blue": Blue}
ALL_KINDS = list(TYPES)
COMPLETE, CANCEL = Ending("completed"), Ending("cancelled")
LOSSES = [Ending(failed=True, suspect=False), Ending(failed=True, suspect=True), Ending("dead", failed=True), CANCEL]
ENDINGS = [
    COMPLETE,
    COMPLETE,
    Ending(refund=True),  # handed back
    *[Ending(failed=True, delay=delay, hold=hold, suspect=False) for delay in (0, 2) for hold in (False, True)],
    *[Ending(refund=True, delay=1, hold=hold, suspect=False) for hold in (False, True)],  # snoozed
    *LOSSES,
]

orders = st.builds(
    Order,
    kind=st.sampled_from(["Red", "Red", "Blue"]),
    value=st.integers(0, 2),
    lane=st.sampled_from(["a", "a", "a", "b", None, None]),
    queue=st.sampled_from(["default", "default", "mail"]),
    priority=st.sampled_from([0, 0, -10, 10]),
    delay=st.sampled_from([0, 0, 0, 1, 2, -1]),
    expires=st.sampled_from([None, None, 1, 3]),
    key=st.sampled_from([None, None, "payload", "k"]),
    replace=st.booleans(),
)
some_kinds = st.sampled_from([ALL_KINDS, ALL_KINDS, ["Red"]])
picks = st.integers(0, 40)


def pick(items, index):
    return items[index % len(items)]


def blocking(method):
    """Hypothesis calls plain functions."""

    @wraps(method)
    def call(self, **arguments):
        return self.runner.run(method(self, **arguments))

    return call


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, runner, jobs, database):
        super().__init__()
        self.runner, self.jobs, self.database = runner, jobs, database
        self.store = jobs._app.store
        self.model = Model()
        #: The id and token of every run so far, so most of them are stale.
        self.runs = []
        self.empty_tables()

    @blocking
    async def empty_tables(self):
        async with self.jobs.transaction() as tx:
            for table in ("effects", *map(self.database.table, ("jobs", "history", "paused", "hints", "tallies"))):
                await tx.execute(f"DELETE FROM {table}")

    @initialize(batch=st.lists(orders, min_size=3, max_size=12))
    def begin(self, batch):
        self.enqueue(batch=batch, in_transaction=False)

    @rule(batch=st.lists(orders, min_size=1, max_size=3), in_transaction=st.booleans())
    @blocking
    async def enqueue(self, batch, in_transaction):
        now = datetime.fromtimestamp(await self.store.now(), UTC)
        items = []
        for order in batch:
            options = {"lane": order.lane, "queue": order.queue, "priority": order.priority}
            due = timedelta(hours=order.delay)
            options |= {"at": now + due} if order.delay < 0 else {"delay": due}
            options["expires"] = order.expires and order.expires * HOUR
            if order.key is not None:
                options |= {"unless_waiting": True} if order.key == "payload" else {"key": order.key}
                options["replace"] = order.replace
            items.append(TYPES[order.kind](value=order.value).using(**options))
        async with self.jobs.transaction() if in_transaction else AsyncExitStack():
            self.model.enqueue(batch, await self.jobs.enqueue_many(items))

    @rule(
        laned=st.booleans(),
        suspect=st.sampled_from([False, False, False, True]),
        limit=st.integers(1, 4),
        kinds=some_kinds,
        queues=st.sampled_from([None, None, ["mail"], ["default"]]),
    )
    @blocking
    async def claim(self, laned, suspect, limit, kinds, queues):
        """As a worker does: again for as long as the store asks it to."""
        wanted = {"laned": laned, "suspect": suspect, "kinds": kinds, "queues": queues}
        track = laned + transitions.SUSPECTS * suspect
        for _ in range(30):
            claimable, token = self.model.claimable(**wanted), transitions.new_token()
            claim = await transitions.claim(
                self.store.driver.write, track=track, limit=limit, kinds=kinds, queues=queues, token=token,
                lease=LEASE * HOUR,
            )  # fmt: skip
            taken = [row[0] for row in claim.rows]
            assert len(taken) <= limit
            assert set(taken) <= set(claimable), "not due, expired, paused, or not the head of a free lane"
            if not self.model.expired():  # what an expired job hides is passed over until it is cancelled
                self.check_order(taken, claimable, laned)
            for row in claim.rows:
                self.model.start(row[0], token)
                self.runs.append((row[0], token))
                expected = self.model.rows[row[0]]
                assert (json.loads(row[4])["value"], row[5]) == (expected.order.value, expected.attempts)
            if not (limit := limit - len(taken)):
                return
            if claim.expired:
                await self.cancel_expired()
            elif claim.again_in != 0:
                assert self.model.claimable(**wanted) == [], "stranded"
                return
        raise AssertionError("the store keeps asking for another claim")

    def check_order(self, taken, claimable, laned):
        best = claimable[: len(taken)]
        if laned:  # lanes of one priority go by their turns
            taken, best = ([self.model.rows[id].order.priority for id in ids] for ids in (taken, best))
        assert taken == best

    @rule()
    def claim_everything(self):
        for laned, suspect in product([False, True], repeat=2):
            self.claim(laned=laned, suspect=suspect, limit=100, kinds=ALL_KINDS, queues=None)

    @precondition(lambda self: self.model.ids("running"))
    @rule(chosen=st.lists(st.tuples(picks, st.sampled_from(ENDINGS)), min_size=1, max_size=3))
    @blocking
    async def end_runs(self, chosen):
        endings = {pick(self.model.ids("running"), index): ending for index, ending in chosen}
        await self.end([(id, self.model.rows[id].token, ending) for id, ending in endings.items()])

    @rule(endings=st.lists(st.sampled_from(ENDINGS), min_size=1, max_size=3), cancel=st.booleans())
    def work_a_round(self, endings, cancel):
        """Single steps seldom add up to a job that fails and is then overtaken, or not."""
        self.claim_everything()
        running = self.model.ids("running")
        if cancel and running:
            self.steer(action="cancel", index=list(self.model.rows).index(running[0]))
        self.end_runs(chosen=list(enumerate(endings[: len(running)])))
        self.claim_everything()

    @rule(twin=orders, follower=orders, lane=st.sampled_from("abcdef"), delay=st.integers(-1, 2))
    def debounce(self, twin, follower, lane, delay):
        """Random orders seldom replace a twin that has its lane's turn. A claim of no kind gives it that."""
        twin = replace(twin, lane=lane, key="k", replace=True)
        self.enqueue(batch=[twin, replace(follower, lane=lane)], in_transaction=False)
        self.claim(laned=True, suspect=False, limit=1, kinds=[], queues=None)
        self.enqueue(batch=[replace(twin, delay=delay)], in_transaction=False)
        self.claim_everything()

    @precondition(lambda self: self.runs)
    @rule(index=picks, ending=st.sampled_from(ENDINGS))
    @blocking
    async def end_a_run_that_may_be_stale(self, index, ending):
        await self.end([(*pick(self.runs, index), ending)])

    async def end(self, endings):
        runs = [Unclaimed(id, to_outcome(ending), token) for id, token, ending in endings]
        session = await self.store.driver.begin(Purpose.OWN)
        try:
            accepted = await transitions.end(session.call, runs)
            for id, _, ending in endings:
                if id in accepted and ending == COMPLETE:
                    await session.apply([Batch("INSERT INTO effects VALUES ($1)", [[id]])])
            await session.commit()
        finally:
            await session.close()
        assert accepted == self.model.end(endings)

    @precondition(lambda self: self.runs)
    @rule(index=picks)
    @blocking
    async def renew(self, index):
        id, token = pick(self.runs, index)
        owned = await transitions.renew(self.store.driver.write, [Unclaimed(id, None, token)], LEASE * HOUR)
        if self.model.owns(id, token):
            assert owned == {(id, token): (True, self.model.rows[id].cancelling)}
            self.model.lease(id, token)
        else:
            assert owned == {}

    @precondition(lambda self: self.model.ids("running"))
    @rule(kinds=some_kinds, ending=st.sampled_from([*LOSSES, None]))
    @blocking
    async def reap(self, kinds, ending):
        """Without an ending, the reaper itself dies."""
        token, now = transitions.new_token(), await self.store.now()
        rows = await transitions.reap(
            self.store.driver.write, before=now, kinds=kinds, token=token, lease=LEASE * HOUR, limit=100
        )
        ids = sorted(row[0] for row in rows)
        assert set(ids) == self.model.lapsed(kinds)
        for id in ids:
            self.model.lease(id, token)
            self.runs.append((id, token))
        if ending is not None:
            await self.end([(id, token, ending) for id in ids])

    @precondition(lambda self: self.model.expired())
    @rule()
    @blocking
    async def sweep(self):
        await self.cancel_expired()

    async def cancel_expired(self):
        janitor = Janitor(Workplace(self.jobs._app, self.store, None), lambda signal: None)
        expired = self.model.expired()
        assert await janitor.cancel_expired() == len(expired)
        for id in expired:
            self.model.cancel(id)

    @precondition(lambda self: self.model.rows)
    @rule(action=st.sampled_from(["cancel", "retry", "retry", "delete"]), index=picks)
    @blocking
    async def steer(self, action, index):
        id = pick(list(self.model.rows), index)
        assert await getattr(self.jobs, action)(id) is getattr(self.model, action)(id)

    @rule(queue=st.sampled_from(["mail", "default"]))
    @blocking
    async def pause_or_resume(self, queue):
        assert await (self.jobs.resume if queue in self.model.paused else self.jobs.pause)(queue)
        self.model.paused ^= {queue}

    @rule(hours=st.integers(1, 2))
    @blocking
    async def advance(self, hours):
        """Moves the stored times back. The hints that this causes are removed: they would rescue a stranded lane."""
        self.model.hour += hours
        span = f"interval '{hours} hours'" if self.database.dialect == "postgres" else hours * HOUR
        columns = ("run_at", "expires_at", "turn_at", "held_at", "leased_until")
        jobs, hints = self.database.table("jobs"), self.database.table("hints")
        async with self.jobs.transaction() as tx:
            last_hint = await tx.fetchval(f"SELECT coalesce(max(id), 0) FROM {hints}")
            await tx.execute(f"UPDATE {jobs} SET {', '.join(f'{name} = {name} - {span}' for name in columns)}")
            await tx.execute(f"DELETE FROM {hints} WHERE id > $1", last_hint)

    @invariant()
    @blocking
    async def no_job_is_lost_or_changed(self):
        found = {
            job.id: (job.state, job.kind, job.payload["value"], job.lane, job.queue, job.attempts, len(job.errors))
            for job in await self.jobs.find(limit=10_000)
        }
        assert found == {
            id: (row.state, (o := row.order).kind, o.value, o.lane, o.queue, row.attempts, row.failures)
            for id, row in self.model.rows.items()
        }

    def teardown(self):
        """Whatever has happened, willing workers finish every job."""
        if sys.exception() is not None:
            return
        for queue in sorted(self.model.paused):
            self.pause_or_resume(queue=queue)
        self.advance(hours=2)
        for _ in range(len(self.model.rows) + 1):
            self.claim_everything()
            if not (running := {id: self.model.rows[id] for id in self.model.ids("running")}):
                break
            self.runner.run(
                self.end([(id, r.token, CANCEL if r.cancelling else COMPLETE) for id, r in running.items()])
            )
        self.sweep()
        assert self.model.ids("waiting", "running") == []
        self.no_job_is_lost_or_changed()
        self.check_totals()

    @blocking
    async def check_totals(self):
        async with self.jobs.transaction() as tx:
            assert sorted(row[0] for row in await tx.fetch("SELECT id FROM effects")) == sorted(set(self.model.effects))
        stats = await self.jobs.stats()
        counted = Counter({(queue, state): getattr(stats[queue], state) for queue in stats for state in State})
        assert counted == Counter((row.order.queue, row.state) for row in self.model.rows.values())


def to_outcome(ending):
    return Outcome(
        State(ending.state),
        failure=json.dumps([1, "failed", None]) if ending.failed else None,
        delay=None if ending.delay is None else ending.delay * HOUR,
        refund=ending.refund,
        hold=ending.hold,
        suspect=ending.suspect,
    )


def test_the_store_behaves_like_the_model(database):
    jobs, stack = Jobs(), AsyncExitStack()
    with asyncio.Runner() as runner:
        runner.run(database.execute("CREATE TABLE effects (id bigint)"))
        runner.run(stack.enter_async_context(jobs.connect(database.url)))
        try:
            run_machine(lambda: StoreMachine(runner, jobs, database), settings=SETTINGS)
        finally:
            runner.run(stack.aclose())
