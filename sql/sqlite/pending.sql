WITH running AS (
    SELECT queue, kind, lane FROM {schema}_jobs INDEXED BY {schema}_jobs_running WHERE leased_until IS NOT NULL
), work AS (
    SELECT queue, kind, true AS runs FROM running
    UNION ALL
    SELECT queue, kind, false FROM {schema}_streams WHERE due_at <= :now
    UNION ALL
    SELECT queue, kind, false FROM {schema}_jobs WHERE run_at <= :now AND id IN (
        SELECT (SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_lane_order
                WHERE lane = l.lane AND leased_until IS NULL ORDER BY coalesce(held_at, run_at), id LIMIT 1)
        FROM (SELECT lane FROM running UNION ALL SELECT lane FROM {schema}_hints) AS l
    )
)
SELECT EXISTS (
    SELECT 1 FROM work
    WHERE kind IN (SELECT value FROM json_each(:kinds)) AND (runs OR queue NOT IN {schema}_paused)
      AND queue IN (SELECT value FROM json_each(:queues))  -- if :queues
);
