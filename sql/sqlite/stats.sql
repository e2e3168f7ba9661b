-- name: backlog
SELECT queue, count(*) - count(token), count(token), count(*) FILTER (WHERE token IS NULL AND run_at <= :now),
       :now - min(run_at) FILTER (WHERE token IS NULL)
FROM {schema}_jobs
WHERE tenant = :tenant  -- if :tenant
GROUP BY queue;

-- name: finished
SELECT queue, state, sum(jobs) FROM {schema}_tallies WHERE state <> 'failed' GROUP BY queue, state;

-- name: finished_of_tenant
SELECT queue, state, count(*) FROM {schema}_history WHERE tenant = :tenant GROUP BY queue, state;

-- name: activity
SELECT minute, state, sum(jobs) FROM {schema}_tallies
WHERE minute >= :since
  AND queue = :queue  -- if :queue
GROUP BY minute, state;

-- name: activity_of_tenant
SELECT CAST(finished_at / 60 AS INTEGER), state, count(*) FROM {schema}_history
WHERE tenant = :tenant AND finished_at >= :since * 60
  AND queue = :queue  -- if :queue
GROUP BY 1, state;

-- name: lanes
WITH waiting AS MATERIALIZED (
    SELECT lane, count(*) AS jobs, min(run_at) AS run_at FROM {schema}_jobs INDEXED BY {schema}_jobs_lane_order
    WHERE lane > :after AND leased_until IS NULL
      AND tenant = :tenant  -- if :tenant
    GROUP BY lane ORDER BY lane LIMIT :limit
), running AS MATERIALIZED (
    SELECT lane, id, kind FROM {schema}_jobs INDEXED BY {schema}_jobs_running
    WHERE lane > :after AND leased_until IS NOT NULL
      AND tenant = :tenant  -- if :tenant
)
SELECT lane, coalesce(waiting.jobs, 0), running.id, running.kind, waiting.run_at
FROM (SELECT lane FROM waiting UNION SELECT lane FROM running ORDER BY 1 LIMIT :limit)
LEFT JOIN waiting USING (lane) LEFT JOIN running USING (lane)
ORDER BY lane;

-- name: now
SELECT :now;
