-- name: identity
-- The first row is the main database. A SELECT would take a snapshot, and the app's deferred transaction could then
-- no longer wait for the write lock.
PRAGMA database_list;

-- name: journal
PRAGMA journal_mode = WAL;

-- name: keep_log
-- In a browser, what a commit changed is read from the log, which is emptied only then.
PRAGMA wal_autocheckpoint = 0;

-- name: empty_log
PRAGMA wal_checkpoint(TRUNCATE);

-- name: setup
PRAGMA synchronous = FULL;
PRAGMA foreign_keys = ON;
PRAGMA temp_store = MEMORY;

-- name: read_only
PRAGMA query_only = ON;

-- name: data_version
-- Changes whenever another connection has committed: SQLite's nearest thing to NOTIFY.
PRAGMA data_version;

-- name: changes
SELECT changes();
