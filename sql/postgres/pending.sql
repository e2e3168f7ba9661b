-- Whether anything that a worker could run is running, due, or next in a lane that is busy.
CREATE FUNCTION {routine}(_kinds text[], _queues text[]) RETURNS SETOF boolean {planned} AS $$
BEGIN
    RETURN QUERY
    WITH running AS (
        SELECT queue, kind, lane FROM {schema}.jobs WHERE leased_until IS NOT NULL
    ), work AS (
        SELECT queue, kind, true AS runs FROM running
        UNION ALL
        SELECT queue, kind, false FROM {schema}.streams s
        WHERE (SELECT 1 FROM {schema}.jobs j
               WHERE j.stream = s.stream AND due_at <= statement_timestamp()
               ORDER BY due_at DESC LIMIT 1) IS NOT NULL
        UNION ALL
        SELECT head.queue, head.kind, false
        FROM (SELECT lane FROM running UNION ALL SELECT lane FROM {schema}.hints WHERE id > 0) AS l, LATERAL (
            SELECT queue, kind, run_at FROM {schema}.jobs j WHERE j.lane = l.lane AND j.leased_until IS NULL
            ORDER BY coalesce(held_at, run_at), id LIMIT 1
        ) AS head
        WHERE head.run_at <= statement_timestamp()
    )
    SELECT EXISTS (
        SELECT FROM work
        WHERE kind = ANY (_kinds) AND (_queues IS NULL OR queue = ANY (_queues))
          AND (runs OR (SELECT 1 FROM {schema}.paused p WHERE p.queue = work.queue) IS NULL)
    );
END $$;
