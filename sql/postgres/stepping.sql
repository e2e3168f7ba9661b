-- name: next
-- For the test kit, which runs one job at a time: the kind of the next, and whether it has a lane.
SELECT kind, lane IS NOT NULL FROM {schema}.jobs
WHERE due_at <= statement_timestamp() AND queue NOT IN (SELECT queue FROM {schema}.paused)
ORDER BY priority DESC, coalesce(held_at, run_at), id LIMIT 1;

-- name: hasten
-- It ignores delays, so it makes the job that is due next due now.
UPDATE {schema}.jobs SET run_at = statement_timestamp()
WHERE id = (
    SELECT id FROM {schema}.jobs
    WHERE token IS NULL AND run_at > statement_timestamp() AND queue NOT IN (SELECT queue FROM {schema}.paused)
    ORDER BY run_at, id LIMIT 1
)
RETURNING id;
