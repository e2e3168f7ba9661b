-- name: expired
-- Locks waiting jobs that have expired, for the same transaction to cancel.
CREATE FUNCTION {routine}(_limit integer) RETURNS SETOF bigint {planned} AS $$
BEGIN
    RETURN QUERY
    SELECT id FROM {schema}.jobs WHERE expires_at <= statement_timestamp() AND token IS NULL
    ORDER BY expires_at LIMIT _limit FOR UPDATE SKIP LOCKED;
END $$;

-- name: purge
CREATE FUNCTION {routine}(_retention float8, _limit integer) RETURNS SETOF bigint {planned} AS $$
BEGIN
    RETURN QUERY
    WITH purged AS (
        DELETE FROM {schema}.history WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {schema}.history
            WHERE state <> 'dead' AND finished_at < statement_timestamp() - make_interval(secs => _retention)
            ORDER BY finished_at LIMIT _limit FOR UPDATE SKIP LOCKED
        )) RETURNING 1
    )
    SELECT count(*) FROM purged;
END $$;

-- name: old_record
DELETE FROM {schema}.history WHERE id = :id AND EXISTS (SELECT 1 FROM {schema}.jobs WHERE id = :id) RETURNING id;

-- name: fold_tallies
WITH bucketed AS (
    SELECT ctid, queue, state,
           CASE WHEN minute < date_part('epoch', statement_timestamp()) / 60 - 1500 THEN 0 ELSE minute END AS bucket
    FROM {schema}.tallies
    WHERE (SELECT pg_try_advisory_xact_lock(hashtext('asyncjobs tallies'), hashtext('{name}')))
), folded AS (
    DELETE FROM {schema}.tallies t
    USING (SELECT ctid, bucket, count(*) OVER (PARTITION BY bucket, queue, state) AS peers FROM bucketed) AS b
    WHERE t.ctid = b.ctid AND b.peers > 1
    RETURNING b.bucket, t.jobs, t.queue, t.state
)
INSERT INTO {schema}.tallies (minute, jobs, queue, state)
SELECT bucket, sum(jobs), queue, state FROM folded GROUP BY bucket, queue, state HAVING sum(jobs) <> 0;
