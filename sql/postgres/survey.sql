-- All that a poll needs to know, in one read: an idle worker sends nothing else.
CREATE FUNCTION {routine}(_kinds text[], _retention float8)
RETURNS TABLE (
    now float8, streams text, hinted boolean, lapsed boolean, expired boolean, purgeable boolean, cancelled text
) {planned} SET lock_timeout = '1s' AS $$
DECLARE
    moment timestamptz := statement_timestamp();
BEGIN
    RETURN QUERY
    WITH running AS (
        SELECT id, kind, leased_until, cancelling FROM {schema}.jobs WHERE leased_until IS NOT NULL
    )
    SELECT date_part('epoch', moment),
           (SELECT coalesce(json_agg(json_build_array(track, queue, kind)), '[]')::text FROM {schema}.streams),
           (SELECT id FROM {schema}.hints ORDER BY id DESC LIMIT 1) IS NOT NULL,
           EXISTS (SELECT FROM running WHERE leased_until < moment AND (kind = ANY (_kinds) OR cancelling)),
           (SELECT 1 FROM {schema}.jobs WHERE expires_at <= moment AND token IS NULL
            ORDER BY expires_at DESC LIMIT 1) IS NOT NULL,
           (SELECT 1 FROM {schema}.history
            WHERE state <> 'dead' AND finished_at < moment - make_interval(secs => _retention)
            ORDER BY finished_at DESC LIMIT 1) IS NOT NULL,
           (SELECT coalesce(json_agg(id), '[]')::text FROM running WHERE cancelling);
END $$;
