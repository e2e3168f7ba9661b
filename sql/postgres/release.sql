-- Sends running jobs back to wait and returns their ids. Without a delay a job keeps its due time, and so its place.
CREATE FUNCTION {routine}(
    _id bigint[], _token bigint[], _delay float8[], _refund boolean[], _hold boolean[], _suspect boolean[],
    _failure text[], _impatient boolean, _failures_kept integer
) RETURNS SETOF bigint {planned} AS $$
DECLARE
    now timestamptz := statement_timestamp();
BEGIN
    IF _impatient THEN
        PERFORM set_config('lock_timeout', '10ms', true);
    END IF;
    RETURN QUERY
    WITH released AS (
        UPDATE {schema}.jobs j
        SET token = NULL, leased_until = NULL, turn_at = NULL, progress = NULL,
            suspect = coalesce(given.suspect, j.suspect), attempts = j.attempts - given.refund::integer,
            run_at = coalesce(now + make_interval(secs => given.delay), j.run_at),
            held_at = CASE WHEN given.hold THEN coalesce(j.held_at, j.run_at) WHEN given.delay IS NULL THEN j.held_at END,
            failures = CASE WHEN given.failure IS NULL THEN j.failures
                            ELSE concat(right(j.failures, _failures_kept), date_part('epoch', now), ' ', given.failure, E'\n')
                       END
        FROM unnest(_id, _token, _delay, _refund, _hold, _suspect, _failure)
            AS given (id, token, delay, refund, hold, suspect, failure)
        WHERE j.id BETWEEN given.id AND given.id AND j.token = given.token AND NOT j.cancelling
        RETURNING j.id, j.queue, given.failure IS NOT NULL AS failed
    ), tallied AS (
        INSERT INTO {schema}.tallies (minute, jobs, queue, state)
        SELECT floor(date_part('epoch', now) / 60), count(*), queue, 'failed' FROM released WHERE failed GROUP BY queue
    )
    SELECT id FROM released;
END $$;
