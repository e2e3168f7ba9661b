-- name: unfinished
SELECT id, token IS NOT NULL FROM {schema}_jobs WHERE id IN (SELECT value FROM json_each(:ids))
  AND +tenant = :tenant  -- if :tenant
  AND :state = CASE WHEN token IS NULL THEN 'waiting' ELSE 'running' END  -- if :state
ORDER BY id;

-- name: ask_to_cancel
UPDATE {schema}_jobs SET cancelling = true WHERE id IN (SELECT value FROM json_each(:ids)) AND token IS NOT NULL RETURNING id;

-- name: hasten
UPDATE {schema}_jobs SET run_at = min(run_at, :now)
WHERE id IN (SELECT value FROM json_each(:ids)) AND token IS NULL
  AND +tenant = :tenant  -- if :tenant
RETURNING id;

-- name: revive
-- The unary plus keeps a condition off its index, so that the ids are what is looked up.
INSERT INTO {schema}_jobs (
    id, run_at, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures
)
SELECT id, :now, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures
FROM {schema}_history WHERE id IN (SELECT value FROM json_each(:ids)) AND +state <> 'completed'
  AND +tenant = :tenant  -- if :tenant
  AND +state = :state    -- if :state
RETURNING id;
DELETE FROM {schema}_history WHERE id IN (SELECT id FROM {schema}_jobs WHERE id IN (SELECT value FROM json_each(:ids)));

-- name: delete_waiting
DELETE FROM {schema}_jobs WHERE id IN (SELECT value FROM json_each(:ids)) AND token IS NULL
  AND +tenant = :tenant  -- if :tenant
RETURNING id;

-- name: delete_finished
DELETE FROM {schema}_history WHERE id IN (SELECT value FROM json_each(:ids))
  AND +tenant = :tenant  -- if :tenant
  AND +state = :state    -- if :state
RETURNING id;

-- name: pause
INSERT INTO {schema}_paused (queue) VALUES (:queue) ON CONFLICT DO NOTHING RETURNING queue;

-- name: resume
DELETE FROM {schema}_paused WHERE queue = :queue RETURNING queue;

-- name: paused
SELECT queue FROM {schema}_paused;
