-- As on PostgreSQL, without the row locks: this transaction is the only writer. Deleted rows leave no index entries
-- behind, so there is no place to resume from either.

-- if :laned
UPDATE {schema}_jobs SET turn_at = :now
WHERE turn_at IS NULL AND id IN (
    SELECT (SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_lane_order
            WHERE lane = h.lane AND leased_until IS NULL ORDER BY coalesce(held_at, run_at), id LIMIT 1)
    FROM (SELECT lane FROM {schema}_hints ORDER BY id LIMIT 100 + 2 * :limit) AS h
    WHERE NOT EXISTS (SELECT 1 FROM {schema}_jobs INDEXED BY {schema}_jobs_running
                      WHERE lane = h.lane AND leased_until IS NOT NULL)
);
DELETE FROM {schema}_hints
WHERE id BETWEEN 0 AND (SELECT max(id) FROM (SELECT id FROM {schema}_hints ORDER BY id LIMIT 100 + 2 * :limit));

-- A job that is not the head of a free lane steps back instead, which hints its lane.
UPDATE {schema}_jobs AS target
SET token = iif(free, :new_token, NULL), leased_until = iif(free, :now + :lease, NULL),
    turn_at = iif(free, turn_at, NULL),  -- if :laned
    started_at = iif(free, :now, started_at), attempts = attempts + free, waiting_key = iif(free, NULL, waiting_key)
FROM (
    SELECT id, lane IS NULL OR (
        id = (SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_lane_order
              WHERE lane = front.lane AND leased_until IS NULL ORDER BY coalesce(held_at, run_at), id LIMIT 1)
        AND NOT EXISTS (SELECT 1 FROM {schema}_jobs INDEXED BY {schema}_jobs_running
                        WHERE lane = front.lane AND leased_until IS NOT NULL)
    ) AS free
    FROM (
        SELECT j.id, j.lane FROM (
            SELECT stream FROM {schema}_streams
            WHERE track = :track AND due_at <= :now AND coalesce(expires_at > :now, true)
              AND kind IN (SELECT value FROM json_each(:kinds)) AND queue NOT IN {schema}_paused
              AND queue IN (SELECT value FROM json_each(:queues))  -- if :queues
            ORDER BY priority DESC, due_at, id LIMIT :limit
        ) AS s CROSS JOIN {schema}_jobs j ON j.id IN (
            SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_due
            WHERE stream = s.stream AND due_at <= :now ORDER BY due_at, id LIMIT :limit
        )
        WHERE coalesce(j.expires_at > :now, true)
        ORDER BY j.priority DESC, j.due_at, j.id LIMIT :limit
    ) AS front
    LIMIT :limit  -- keeps the subquery whole, so that `free` is worked out once for each job
) AS picked
WHERE target.id = picked.id;

SELECT id, kind, queue, lane, payload, attempts, user_id, tenant, rights, trace, :now - run_at, NULL
FROM {schema}_jobs INDEXED BY {schema}_jobs_running WHERE leased_until IS NOT NULL AND token = :new_token
ORDER BY priority DESC, max(run_at, coalesce(turn_at, run_at)), id;

WITH streams AS MATERIALIZED (SELECT * FROM {schema}_streams WHERE track = :track)
SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, json_array(
    CASE WHEN :laned AND EXISTS (SELECT 1 FROM {schema}_hints) THEN 0 ELSE (
        SELECT max(0, min(min(due_at) - :now, 86400)) FROM streams
        WHERE coalesce(expires_at > :now, true)
          AND kind IN (SELECT value FROM json_each(:kinds)) AND queue NOT IN {schema}_paused
          AND queue IN (SELECT value FROM json_each(:queues))  -- if :queues
    ) END,
    EXISTS (SELECT 1 FROM streams s WHERE :laned AND EXISTS (
        SELECT 1 FROM {schema}_jobs INDEXED BY {schema}_jobs_due WHERE stream = s.stream AND due_at = :now
    )),
    EXISTS (SELECT 1 FROM streams WHERE expires_at <= :now),
    NULL, NULL, NULL
);
