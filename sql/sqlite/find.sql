-- name: records
-- A partial index is used only where its condition is spelled out.
SELECT * FROM (
    SELECT id, kind, iif(:longest AND length(payload) > :longest, NULL, payload),
           iif(leased_until IS NULL, 'waiting', 'running'), queue, lane, priority, attempts,
           run_at, created_at, started_at, NULL, expires_at, user_id, tenant, progress,
           coalesce(substr(failures, -4 * :longest), failures), NULL, NULL
    FROM {schema}_jobs
    WHERE true
      AND id IN (SELECT value FROM json_each(:ids))                               -- if :ids
      AND :state IN ('waiting', 'running') AND (leased_until IS NULL) = (:state = 'waiting')  -- if :state
      AND kind = :kind                                                            -- if :kind
      AND queue = :queue                                                          -- if :queue
      AND lane = :lane                                                            -- if :lane
      AND tenant = :tenant                                                        -- if :tenant
      AND id > :after                                                             -- if :after
      AND id < :before                                                            -- if :before
    ORDER BY id
      DESC                                                                        -- if :newest_first
    LIMIT :limit
)
UNION ALL
SELECT * FROM (
    SELECT id, kind, iif(:longest AND length(payload) > :longest, NULL, payload), state, queue, lane, priority, attempts,
           run_at, created_at, started_at, finished_at, NULL, user_id, tenant, progress,
           coalesce(substr(failures, -4 * :longest), failures), error,
           iif(:longest AND length(result) > :longest, NULL, result)
    FROM {schema}_history
    WHERE true
      AND id IN (SELECT value FROM json_each(:ids))                               -- if :ids
      AND state = :state                                                          -- if :state
      AND state <> 'completed'                                                    -- if :rare_state
      AND kind = :kind                                                            -- if :kind
      AND queue = :queue                                                          -- if :queue
      AND queue <> 'default'                                                      -- if :rare_queue
      AND lane = :lane                                                            -- if :lane
      AND tenant = :tenant                                                        -- if :tenant
      AND id > :after                                                             -- if :after
      AND id < :before                                                            -- if :before
    ORDER BY id
      DESC                                                                        -- if :newest_first
    LIMIT :limit
)
ORDER BY id
  DESC                                                                            -- if :newest_first
LIMIT :limit;

-- name: count
SELECT (
    SELECT count(*) FROM {schema}_jobs
    WHERE true
      AND :state IN ('waiting', 'running') AND (leased_until IS NULL) = (:state = 'waiting')  -- if :state
      AND kind = :kind                                                            -- if :kind
      AND queue = :queue                                                          -- if :queue
      AND lane = :lane                                                            -- if :lane
      AND tenant = :tenant                                                        -- if :tenant
) + (
    SELECT count(*) FROM {schema}_history
    WHERE true
      AND state = :state                                                          -- if :state
      AND state <> 'completed'                                                    -- if :rare_state
      AND kind = :kind                                                            -- if :kind
      AND queue = :queue                                                          -- if :queue
      AND queue <> 'default'                                                      -- if :rare_queue
      AND lane = :lane                                                            -- if :lane
      AND tenant = :tenant                                                        -- if :tenant
);

-- name: unfinished
SELECT id FROM {schema}_jobs WHERE id IN (SELECT value FROM json_each(:ids));
