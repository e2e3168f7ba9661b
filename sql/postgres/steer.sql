-- name: unfinished
SELECT id, token IS NOT NULL FROM {schema}.jobs WHERE id = ANY (:ids::bigint[])
  AND tenant = :tenant  -- if :tenant
  AND :state = CASE WHEN token IS NULL THEN 'waiting' ELSE 'running' END  -- if :state
ORDER BY id;

-- name: ask_to_cancel
UPDATE {schema}.jobs SET cancelling = true WHERE id = ANY (:ids::bigint[]) AND token IS NOT NULL RETURNING id;

-- name: hasten
UPDATE {schema}.jobs SET run_at = least(run_at, statement_timestamp())
WHERE id = ANY (:ids::bigint[]) AND token IS NULL
  AND tenant = :tenant  -- if :tenant
RETURNING id;

-- name: revive
-- coalesce keeps a condition off its index, so that the ids are what is looked up.
WITH revived AS (
    DELETE FROM {schema}.history WHERE id = ANY (:ids::bigint[]) AND coalesce(state <> 'completed', false)
      AND coalesce(tenant = :tenant, false)  -- if :tenant
      AND coalesce(state = :state, false)    -- if :state
    RETURNING *
)
INSERT INTO {schema}.jobs (id, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures)
SELECT id, created_at, priority, kind, queue, lane, payload, user_id, tenant, rights, trace, failures FROM revived
RETURNING id;

-- name: delete_waiting
DELETE FROM {schema}.jobs WHERE id = ANY (:ids::bigint[]) AND token IS NULL
  AND tenant = :tenant  -- if :tenant
RETURNING id;

-- name: delete_finished
DELETE FROM {schema}.history WHERE id = ANY (:ids::bigint[])
  AND coalesce(tenant = :tenant, false)  -- if :tenant
  AND coalesce(state = :state, false)    -- if :state
RETURNING id;

-- name: pause
INSERT INTO {schema}.paused (queue) VALUES (:queue) ON CONFLICT DO NOTHING RETURNING queue;

-- name: resume
DELETE FROM {schema}.paused WHERE queue = :queue RETURNING queue;

-- name: paused
SELECT queue FROM {schema}.paused;
