-- name: expired
SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_expiry WHERE expires_at <= :now AND token IS NULL
ORDER BY expires_at LIMIT :limit;

-- name: purge
DELETE FROM {schema}_history WHERE id IN (
    SELECT id FROM {schema}_history INDEXED BY {schema}_history_purge
    WHERE state <> 'dead' AND finished_at < :now - :retention ORDER BY finished_at LIMIT :limit
);
SELECT changes();

-- name: old_record
DELETE FROM {schema}_history WHERE id = :id AND EXISTS (SELECT 1 FROM {schema}_jobs WHERE id = :id) RETURNING id;

-- name: fold_tallies
INSERT INTO {schema}_tallies (minute, queue, state, jobs)
SELECT 0, queue, state, sum(jobs) FROM {schema}_tallies WHERE minute > 0 AND minute < :now / 60 - 1500
GROUP BY queue, state
ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs;
DELETE FROM {schema}_tallies WHERE minute > 0 AND minute < :now / 60 - 1500 OR jobs = 0;
