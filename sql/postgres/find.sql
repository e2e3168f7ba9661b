-- name: records
-- Before the backlog is analysed, any plain condition looks rare enough for a full scan; coalesce hides that guess.
SELECT id, kind, CASE WHEN octet_length(payload) > :longest::integer THEN NULL ELSE payload END,
       state, queue, lane, priority, attempts,
       date_part('epoch', run_at), date_part('epoch', created_at), date_part('epoch', started_at),
       date_part('epoch', finished_at), date_part('epoch', expires_at),
       user_id, tenant, progress, coalesce(right(failures, 4 * :longest::integer), failures), error,
       CASE WHEN octet_length(result) > :longest::integer THEN NULL ELSE result END
FROM (
    (SELECT id, kind, payload, CASE WHEN leased_until IS NULL THEN 'waiting' ELSE 'running' END AS state,
            queue, lane, priority, attempts, run_at, created_at, started_at, NULL::timestamptz AS finished_at,
            expires_at, user_id, tenant, progress, failures, NULL AS error, NULL AS result
     FROM {schema}.jobs
     WHERE true
       AND id = ANY (:ids::bigint[])                                              -- if :ids
       AND (:state = 'waiting' AND coalesce(token IS NULL, false) OR :state = 'running' AND leased_until IS NOT NULL)  -- if :state
       AND coalesce(kind = :kind, false)                                          -- if :kind
       AND coalesce(queue = :queue, false)                                        -- if :queue
       AND lane = :lane AND (leased_until IS NULL OR leased_until IS NOT NULL)    -- if :lane
       AND coalesce(tenant = :tenant, false)                                      -- if :tenant
       AND id > :after::bigint                                                    -- if :after
       AND id < :before::bigint                                                   -- if :before
     ORDER BY id
       DESC                                                                       -- if :newest_first
     LIMIT :limit)
    UNION ALL
    (SELECT id, kind, payload, state, queue, lane, priority, attempts, run_at, created_at, started_at, finished_at,
            NULL::timestamptz, user_id, tenant, progress, failures, error, result
     FROM {schema}.history
     WHERE true
       AND id = ANY (:ids::bigint[])                                              -- if :ids
       AND state = :state                                                         -- if :state
       AND kind = :kind                                                           -- if :kind
       AND queue = :queue                                                         -- if :queue
       AND lane = :lane                                                           -- if :lane
       AND tenant = :tenant                                                       -- if :tenant
       AND id > :after::bigint                                                    -- if :after
       AND id < :before::bigint                                                   -- if :before
     ORDER BY id
       DESC                                                                       -- if :newest_first
     LIMIT :limit)
) AS found
ORDER BY id
  DESC                                                                            -- if :newest_first
LIMIT :limit;

-- name: count
SELECT (
    SELECT count(*) FROM {schema}.jobs
    WHERE true
      AND (:state = 'waiting' AND leased_until IS NULL OR :state = 'running' AND leased_until IS NOT NULL)  -- if :state
      AND kind = :kind                                                            -- if :kind
      AND queue = :queue                                                          -- if :queue
      AND lane = :lane AND (leased_until IS NULL OR leased_until IS NOT NULL)     -- if :lane
      AND tenant = :tenant                                                        -- if :tenant
) + (
    SELECT count(*) FROM {schema}.history
    WHERE true
      AND state = :state                                                          -- if :state
      AND kind = :kind                                                            -- if :kind
      AND queue = :queue                                                          -- if :queue
      AND lane = :lane                                                            -- if :lane
      AND tenant = :tenant                                                        -- if :tenant
);

-- name: unfinished
CREATE FUNCTION {routine}(_ids bigint[]) RETURNS SETOF bigint {planned} AS $$
BEGIN
    RETURN QUERY SELECT id FROM {schema}.jobs WHERE id = ANY (_ids);
END $$;
