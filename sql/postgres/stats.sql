-- name: backlog
-- (queue, waiting, running, due, seconds since the oldest due job fell due)
SELECT queue, count(*) - count(token), count(token),
       count(*) FILTER (WHERE token IS NULL AND run_at <= (SELECT statement_timestamp())),
       date_part('epoch', statement_timestamp()) - date_part('epoch', min(run_at) FILTER (WHERE token IS NULL))
FROM {schema}.jobs
WHERE tenant = :tenant  -- if :tenant
GROUP BY queue;

-- name: finished
SELECT queue, state, sum(jobs)::bigint FROM {schema}.tallies WHERE state <> 'failed' GROUP BY queue, state;

-- name: finished_of_tenant
SELECT queue, state, count(*) FROM {schema}.history WHERE tenant = :tenant GROUP BY queue, state;

-- name: activity
SELECT minute, state, sum(jobs)::bigint FROM {schema}.tallies
WHERE minute >= :since::bigint
  AND queue = :queue  -- if :queue
GROUP BY minute, state;

-- name: activity_of_tenant
SELECT floor(date_part('epoch', finished_at) / 60)::bigint, state, count(*) FROM {schema}.history
WHERE tenant = :tenant AND finished_at >= to_timestamp(:since::bigint * 60)
  AND queue = :queue  -- if :queue
GROUP BY 1, state;

-- name: lanes
-- (lane, waiting, running id, running kind, next due time), by name. It steps from lane to lane, so that a page costs
-- only the lanes on it.
WITH RECURSIVE waiting_lanes AS (
    SELECT :after::text COLLATE "C" AS lane, 0 AS step
    UNION ALL
    SELECT next.lane, step + 1 FROM waiting_lanes previous, LATERAL (
        SELECT lane FROM {schema}.jobs WHERE lane > previous.lane AND leased_until IS NULL
          AND tenant = :tenant  -- if :tenant
        ORDER BY lane LIMIT 1
    ) AS next
    WHERE step < :limit::integer
), running AS (
    SELECT lane, id, kind FROM {schema}.jobs WHERE lane > :after::text AND leased_until IS NOT NULL
      AND tenant = :tenant  -- if :tenant
)
SELECT lane, waiting.jobs, running.id, running.kind, date_part('epoch', waiting.run_at)
FROM (SELECT lane FROM waiting_lanes WHERE step > 0 UNION SELECT lane FROM running ORDER BY 1 LIMIT :limit::integer) AS l
LEFT JOIN running USING (lane), LATERAL (
    SELECT count(*) AS jobs, min(run_at) AS run_at FROM {schema}.jobs j WHERE j.lane = l.lane AND leased_until IS NULL
      AND tenant = :tenant  -- if :tenant
) AS waiting
ORDER BY lane;

-- name: now
SELECT date_part('epoch', statement_timestamp());
