-- Takes over, under a new token, the jobs whose leases ended before _before, and those of claims whose replies were
-- lost. The worker then ends each as it would a run of its own. The rows are those of the claim.
CREATE FUNCTION {routine}(
    _before float8, _kinds text[], _own_tokens bigint[], _lost_tokens bigint[], _limit integer,
    _token bigint, _lease float8
) RETURNS TABLE (
    id bigint, kind text, queue text, lane text, payload text, attempts integer,
    user_id text, tenant text, rights text, trace text, waited float8, report text
) {planned} AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    UPDATE {schema}.jobs SET token = _token, leased_until = statement_timestamp() + make_interval(secs => _lease)
    WHERE id = ANY (ARRAY(
        SELECT id FROM {schema}.jobs
        WHERE leased_until IS NOT NULL AND (
            token = ANY (_lost_tokens)
            OR leased_until < to_timestamp(_before) AND token <> ALL (_own_tokens) AND (kind = ANY (_kinds) OR cancelling)
        )
        LIMIT _limit FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING id, kind, queue, lane, payload, attempts, user_id, tenant, rights, trace, 0::float8, NULL::text;
END $$;
