-- name: ask_to_cancel
UPDATE {schema}.jobs SET cancelling = true WHERE id = :id AND token IS NOT NULL RETURNING id;

-- name: hasten
UPDATE {schema}.jobs SET run_at = least(run_at, statement_timestamp()) WHERE id = :id AND token IS NULL RETURNING id;

-- name: revive
WITH revived AS (DELETE FROM {schema}.history WHERE id = :id AND state <> 'completed' RETURNING *)
INSERT INTO {schema}.jobs (
    id, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures
)
SELECT id, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures FROM revived
RETURNING id;

-- name: delete_waiting
DELETE FROM {schema}.jobs WHERE id = :id AND token IS NULL RETURNING id;

-- name: delete_finished
DELETE FROM {schema}.history WHERE id = :id RETURNING id;

-- name: pause
INSERT INTO {schema}.paused (queue) VALUES (:queue) ON CONFLICT DO NOTHING RETURNING queue;

-- name: resume
DELETE FROM {schema}.paused WHERE queue = :queue RETURNING queue;

-- name: paused
SELECT queue FROM {schema}.paused;
