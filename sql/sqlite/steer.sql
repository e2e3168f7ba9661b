-- name: ask_to_cancel
UPDATE {schema}_jobs SET cancelling = true WHERE id = :id AND token IS NOT NULL RETURNING id;

-- name: hasten
UPDATE {schema}_jobs SET run_at = min(run_at, :now) WHERE id = :id AND token IS NULL RETURNING id;

-- name: revive
INSERT INTO {schema}_jobs (
    id, run_at, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures
)
SELECT id, :now, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures
FROM {schema}_history WHERE id = :id AND state <> 'completed';
DELETE FROM {schema}_history WHERE id = :id AND state <> 'completed' RETURNING id;

-- name: delete_waiting
DELETE FROM {schema}_jobs WHERE id = :id AND token IS NULL RETURNING id;

-- name: delete_finished
DELETE FROM {schema}_history WHERE id = :id RETURNING id;

-- name: pause
INSERT INTO {schema}_paused (queue) VALUES (:queue) ON CONFLICT DO NOTHING RETURNING queue;

-- name: resume
DELETE FROM {schema}_paused WHERE queue = :queue RETURNING queue;

-- name: paused
SELECT queue FROM {schema}_paused;
