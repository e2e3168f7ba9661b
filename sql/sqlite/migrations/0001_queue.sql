-- As on PostgreSQL, with times in seconds since the epoch. Without AUTOINCREMENT, ids would be used again.
CREATE TABLE {schema}_jobs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    run_at       REAL NOT NULL DEFAULT (unixepoch()),
    created_at   REAL NOT NULL DEFAULT (unixepoch()),
    started_at   REAL,
    expires_at   REAL,
    turn_at      REAL,
    held_at      REAL,
    leased_until REAL,
    token        INTEGER,
    attempts     INTEGER NOT NULL DEFAULT 0,
    priority     INTEGER NOT NULL DEFAULT 0,
    suspect      INTEGER NOT NULL DEFAULT 0,
    cancelling   INTEGER NOT NULL DEFAULT 0,
    kind         TEXT NOT NULL,
    queue        TEXT NOT NULL DEFAULT 'default',
    lane         TEXT,
    waiting_key  TEXT,
    user_id      TEXT,
    tenant       TEXT,
    rights       TEXT,
    trace        TEXT,
    progress     TEXT,
    failures     TEXT,
    payload      TEXT NOT NULL,  -- last, so that reading the other columns never walks its overflow pages

    due_at REAL AS (
        CASE WHEN leased_until IS NOT NULL THEN NULL WHEN lane IS NULL THEN run_at ELSE max(run_at, turn_at) END
    ),
    stream TEXT AS (
        char(48 + (lane IS NOT NULL) + 2 * suspect, 48 + (expires_at IS NOT NULL), 75 + priority)
            || queue || char(9) || kind
    ),

    CONSTRAINT leased_rows_have_a_token_and_no_key CHECK (
        CASE WHEN leased_until IS NULL THEN token IS NULL ELSE token IS NOT NULL AND waiting_key IS NULL END
    )
) STRICT;
CREATE INDEX {schema}_jobs_due ON {schema}_jobs (stream, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX {schema}_jobs_lane_order ON {schema}_jobs (lane, coalesce(held_at, run_at))
    WHERE lane IS NOT NULL AND leased_until IS NULL;
CREATE UNIQUE INDEX {schema}_jobs_running ON {schema}_jobs (lane) WHERE leased_until IS NOT NULL;
CREATE UNIQUE INDEX {schema}_jobs_waiting_key ON {schema}_jobs (waiting_key) WHERE waiting_key IS NOT NULL;
CREATE INDEX {schema}_jobs_expiry ON {schema}_jobs (expires_at) WHERE expires_at IS NOT NULL AND token IS NULL;

-- The first job of each stream.
CREATE VIEW {schema}_streams AS
WITH RECURSIVE found (stream, queue, kind, priority, due_at, expires_at, id) AS (
    SELECT '', NULL, NULL, NULL, NULL, NULL, NULL
    UNION ALL
    SELECT j.stream, j.queue, j.kind, j.priority, j.due_at, j.expires_at, j.id
    FROM found CROSS JOIN {schema}_jobs j ON j.id = (
        SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_due
        WHERE due_at IS NOT NULL AND stream > found.stream ORDER BY stream, due_at LIMIT 1
    )
)
SELECT *, unicode(stream) - 48 AS track FROM found WHERE id IS NOT NULL;

CREATE TABLE {schema}_history (
    id          INTEGER PRIMARY KEY,
    run_at      REAL NOT NULL,
    created_at  REAL NOT NULL,
    started_at  REAL,
    finished_at REAL NOT NULL,
    attempts    INTEGER NOT NULL,
    priority    INTEGER NOT NULL,
    state       TEXT NOT NULL,
    kind        TEXT NOT NULL,
    queue       TEXT NOT NULL,
    lane        TEXT,
    user_id     TEXT,
    tenant      TEXT,
    rights      TEXT,
    trace       TEXT,
    progress    TEXT,
    failures    TEXT,
    error       TEXT,
    result      TEXT,
    payload     TEXT NOT NULL
) STRICT;
-- Every index ends in the id by itself.
CREATE INDEX {schema}_history_purge ON {schema}_history (finished_at) WHERE state <> 'dead';
CREATE INDEX {schema}_history_kind ON {schema}_history (kind);
CREATE INDEX {schema}_history_state ON {schema}_history (state) WHERE state <> 'completed';
CREATE INDEX {schema}_history_queue ON {schema}_history (queue) WHERE queue <> 'default';
CREATE INDEX {schema}_history_lane ON {schema}_history (lane) WHERE lane IS NOT NULL;
CREATE INDEX {schema}_history_tenant ON {schema}_history (tenant) WHERE tenant IS NOT NULL;

CREATE TABLE {schema}_paused (queue TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE {schema}_schedules (
    name        TEXT PRIMARY KEY,
    cadence     TEXT NOT NULL,
    timezone    TEXT NOT NULL,
    tick_at     REAL,
    last_run_at REAL,
    next_run_at REAL NOT NULL
) STRICT, WITHOUT ROWID;
