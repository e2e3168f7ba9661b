-- name: begin
BEGIN;

-- name: begin_read
BEGIN READ ONLY;

-- name: end_read
-- A session's advisory locks are all that a rollback leaves.
ROLLBACK;
SELECT pg_advisory_unlock_all();

-- name: begin_own
-- Here and below, the locks of a worker that freezes or vanishes end with its lease.
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = {lease_ms};

-- name: begin_shared
-- For a commit that jobs share. No job waits long for a neighbour, or has a neighbour satisfy its deferred
-- constraint; one that needs more fails here and then commits alone.
BEGIN;
SET CONSTRAINTS ALL IMMEDIATE;
SET LOCAL lock_timeout = '10ms';
SET LOCAL statement_timeout = '1s';
SET LOCAL idle_in_transaction_session_timeout = {lease_ms};

-- name: take_turns
-- Shared commits that keep meeting on the same rows would deadlock, so they go one after another.
SET LOCAL lock_timeout = 0;
SELECT pg_advisory_xact_lock(hashtext('asyncjobs commit'), hashtext('{name}'));
SET LOCAL lock_timeout = '10ms';

-- name: begin_alone
-- For a job that commits alone. It gives up its connection now and then while it waits for a lock.
BEGIN;
SET LOCAL lock_timeout = '500ms';
SET LOCAL idle_in_transaction_session_timeout = {lease_ms};

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: savepoint
-- Each has a name of its own, so that one left behind by a cancellation is never taken for its parent.
SAVEPOINT asyncjobs_{number};

-- name: release_savepoint
RELEASE SAVEPOINT asyncjobs_{number};

-- name: rollback_savepoint
ROLLBACK TO SAVEPOINT asyncjobs_{number};
RELEASE SAVEPOINT asyncjobs_{number};

-- name: mark
-- The mark survives a commit and is undone by a rollback, which tells the two apart afterwards. SET takes no
-- snapshot, so the app can still choose an isolation level.
SET asyncjobs.mark = {mark};

-- name: read_mark
SELECT nullif(current_setting('asyncjobs.mark', true), '')::integer;

-- name: settings
SELECT set_config(name, value, true) FROM unnest(:names::text[], :values::text[]) AS setting (name, value);

-- name: counted
-- Wraps a handler's own INSERT, UPDATE or DELETE.
WITH asyncjobs_changed AS (
{statement}
RETURNING 1) SELECT count(*) FROM asyncjobs_changed;
