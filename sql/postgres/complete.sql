-- Moves jobs to history and returns their ids. The token is the fence; a job that waits has none. A job that is
-- being cancelled can end in no other way.
CREATE FUNCTION {routine}(
    _id bigint[], _token bigint[], _state text[], _error text[], _failure text[], _result text[], _progress text[],
    _impatient boolean, _idle_limit integer
) RETURNS SETOF bigint {planned} AS $$
BEGIN
    IF _impatient THEN
        PERFORM set_config('lock_timeout', '10ms', true);
    END IF;
    IF _idle_limit IS NOT NULL THEN  -- in a transaction that the handler began, and so has none yet
        PERFORM set_config('idle_in_transaction_session_timeout', _idle_limit::text, true);
    END IF;
    RETURN QUERY
    WITH ended AS (
        DELETE FROM {schema}.jobs j
        USING unnest(_id, _token, _state, _error, _failure, _result, _progress)
            AS given (id, token, state, error, failure, result, progress)
        -- BETWEEN cannot be merged or hashed, which leaves the planner one look-up per id.
        WHERE j.id BETWEEN given.id AND given.id AND j.token IS NOT DISTINCT FROM given.token
          AND (NOT j.cancelling OR given.state = 'cancelled')
        RETURNING j.id, j.run_at, j.created_at, j.started_at, statement_timestamp(), j.attempts, j.priority,
                  coalesce(given.state, 'completed'), j.kind, j.queue, j.lane, j.payload, j.user_id, j.tenant,
                  j.rights, j.trace, given.progress,
                  CASE WHEN given.failure IS NULL THEN j.failures
                       ELSE concat(j.failures, date_part('epoch', statement_timestamp()), ' ', given.failure, E'\n')
                  END,
                  given.error, given.result
    )
    INSERT INTO {schema}.history AS h (
        id, run_at, created_at, started_at, finished_at, attempts, priority, state, kind, queue, lane, payload,
        user_id, tenant, rights, trace, progress, failures, error, result
    )
    SELECT * FROM ended RETURNING h.id;
END $$;
