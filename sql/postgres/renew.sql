-- Extends leases and publishes progress. Returns (id, token, renewed, cancelling) for each run that still owns its
-- job. It never waits: a locked row is left for the next round, and cannot be reaped meanwhile either.
CREATE FUNCTION {routine}(_id bigint[], _token bigint[], _progress text[], _lease float8)
RETURNS TABLE (job_id bigint, job_token bigint, renewed boolean, job_cancelling boolean)
{planned} SET lock_timeout = '1s' AS $$
BEGIN
    RETURN QUERY
    WITH given AS (
        SELECT * FROM unnest(_id, _token, _progress) AS given (id, token, progress)
    ), extended AS (
        UPDATE {schema}.jobs j
        SET leased_until = statement_timestamp() + make_interval(secs => _lease), progress = free.progress
        FROM (
            SELECT given.* FROM given, LATERAL (
                SELECT FROM {schema}.jobs WHERE id = given.id AND token = given.token FOR NO KEY UPDATE SKIP LOCKED
            ) AS locked
        ) AS free
        WHERE j.id BETWEEN free.id AND free.id
        RETURNING j.id
    )
    SELECT j.id, j.token, j.id IN (SELECT id FROM extended), j.cancelling
    FROM given JOIN {schema}.jobs j ON j.id BETWEEN given.id AND given.id AND j.token = given.token;
END $$;
