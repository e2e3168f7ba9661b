-- name: begin
-- A deferred transaction that reads and then writes would fail without waiting for the lock.
BEGIN IMMEDIATE;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: savepoint
SAVEPOINT asyncjobs_{number};

-- name: release_savepoint
RELEASE SAVEPOINT asyncjobs_{number};

-- name: rollback_savepoint
ROLLBACK TO SAVEPOINT asyncjobs_{number};
RELEASE SAVEPOINT asyncjobs_{number};

-- name: mark
-- The temporary database is this connection's own, and takes part in its transaction. Setting its user_version would
-- be shorter, but makes SQLite prepare every statement again. Without a rowid, last_insert_rowid() stays as it is.
CREATE TEMP TABLE IF NOT EXISTS asyncjobs_mark (one INTEGER PRIMARY KEY, mark INTEGER) WITHOUT ROWID;
REPLACE INTO temp.asyncjobs_mark VALUES (1, {mark});

-- name: read_mark
CREATE TEMP TABLE IF NOT EXISTS asyncjobs_mark (one INTEGER PRIMARY KEY, mark INTEGER) WITHOUT ROWID;
SELECT max(mark) FROM temp.asyncjobs_mark;
