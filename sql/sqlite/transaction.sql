-- name: begin
-- A deferred transaction that reads and then writes would fail without waiting for the lock.
BEGIN IMMEDIATE;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: savepoint
SAVEPOINT asyncjobs;

-- name: release_savepoint
RELEASE SAVEPOINT asyncjobs;

-- name: rollback_savepoint
ROLLBACK TO SAVEPOINT asyncjobs;
RELEASE SAVEPOINT asyncjobs;

-- name: mark
-- The temporary database is this connection's own, and takes part in its transaction.
PRAGMA temp.user_version = {mark};

-- name: read_mark
PRAGMA temp.user_version;
