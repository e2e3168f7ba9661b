-- Leases up to _limit due jobs of one track: by priority, then oldest first. Its cost depends on the limit and the
-- number of streams, not on the backlog. The last row holds only the report.
CREATE FUNCTION {routine}(
    _track integer, _limit integer, _kinds text[], _queues text[], _new_token bigint, _lease float8,
    _after_priority integer, _after_due float8, _after_id bigint
) RETURNS TABLE (
    id bigint, kind text, queue text, lane text, payload text, attempts integer,
    user_id text, tenant text, rights text, trace text, waited float8, report text
) {planned} AS $$
#variable_conflict use_column
DECLARE
    now timestamptz := statement_timestamp();
    laned boolean := _track % 2 = 1;
    hint_limit integer := 100 + 2 * _limit;
    again boolean := false;
    stamped tid[];
    spare boolean := false;
    expired boolean := false;
    streams text[];
    floors timestamptz[];
    floor_ids bigint[];
    shares integer[] := ARRAY[_limit];
    owed integer := 0;
    picked tid[] := '{}';
    taken tid[];
    saw_expired boolean;
    last_priority integer;
    last_due timestamptz;
    last_id bigint;
    next_due timestamptz;
BEGIN
    -- Settle: give the head of each hinted, free lane its turn. A head that is locked is hinted again.
    IF laned THEN
        WITH hinted AS (
            DELETE FROM {schema}.hints WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {schema}.hints ORDER BY id LIMIT hint_limit FOR UPDATE SKIP LOCKED
            )) RETURNING lane
        ), heads AS MATERIALIZED (
            SELECT l.lane, head.ctid AS row_id
            FROM (SELECT DISTINCT lane FROM hinted) AS l, LATERAL (
                SELECT ctid, turn_at FROM {schema}.jobs j WHERE j.lane = l.lane AND j.leased_until IS NULL
                ORDER BY coalesce(held_at, run_at), id LIMIT 1
            ) AS head
            WHERE head.turn_at IS NULL
              AND (SELECT 1 FROM {schema}.jobs j WHERE j.lane = l.lane AND j.leased_until IS NOT NULL) IS NULL
        ), turns AS (
            UPDATE {schema}.jobs SET turn_at = now WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {schema}.jobs WHERE ctid = ANY (ARRAY(SELECT row_id FROM heads))
                FOR NO KEY UPDATE SKIP LOCKED
            )) RETURNING lane, ctid
        ), missed AS (
            INSERT INTO {schema}.hints (lane) SELECT lane FROM heads EXCEPT SELECT lane FROM turns RETURNING 1
        )
        SELECT (SELECT array_agg(ctid) FROM turns),
               (SELECT count(*) FROM hinted) = hint_limit AND (SELECT count(*) FROM missed) < hint_limit
        INTO stamped, again;
    END IF;

    -- List the streams, stepping from the newest end of each: the oldest end is where dead index entries gather.
    -- For the same reason a worker deep in a backlog resumes after its last job.
    WITH RECURSIVE found AS (
        (SELECT stream, queue, kind, priority FROM {schema}.jobs
         WHERE due_at IS NOT NULL AND stream >= _track::text AND stream < (_track + 1)::text
         ORDER BY stream DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM found, LATERAL (
            SELECT stream, queue, kind, priority FROM {schema}.jobs
            WHERE due_at IS NOT NULL AND stream >= _track::text AND stream < found.stream
            ORDER BY stream DESC LIMIT 1
        ) AS next
    )
    SELECT array_agg(stream),
           array_agg(CASE WHEN priority = _after_priority THEN to_timestamp(_after_due) ELSE '-infinity' END),
           array_agg(CASE WHEN priority = _after_priority THEN _after_id ELSE 0 END)
    INTO streams, floors, floor_ids
    FROM found
    WHERE kind = ANY (_kinds) AND (_queues IS NULL OR queue = ANY (_queues))
      AND (SELECT 1 FROM {schema}.paused p WHERE p.queue = found.queue) IS NULL;

    -- Share the limit among the streams as a merge of them would, without locking more rows than are taken.
    IF cardinality(streams) > 1 THEN
        WITH ranked AS MATERIALIZED (
            SELECT s.*, head.priority, head.due_at <= now AS ready,
                   row_number() OVER (ORDER BY head.due_at > now, head.priority DESC, head.due_at, head.id) AS rank
            FROM unnest(streams, floors, floor_ids) AS s (stream, floor, floor_id), LATERAL (
                SELECT priority, due_at, id FROM {schema}.jobs j
                WHERE j.stream = s.stream AND (due_at, id) > (s.floor, s.floor_id) AND due_at IS NOT NULL
                ORDER BY due_at, id LIMIT 1
            ) AS head
        ), merged AS (
            SELECT r.rank FROM ranked r, LATERAL (
                SELECT due_at, id FROM {schema}.jobs j
                WHERE j.stream = r.stream AND (due_at, id) > (r.floor, r.floor_id) AND due_at <= now
                ORDER BY due_at, id LIMIT _limit - r.rank + 1
            ) AS front
            WHERE r.ready AND r.rank <= _limit
            ORDER BY r.priority DESC, front.due_at, front.id LIMIT _limit
        )
        SELECT array_agg(stream ORDER BY rank), array_agg(floor ORDER BY rank), array_agg(floor_id ORDER BY rank),
               array_agg(coalesce(share, 0) ORDER BY rank)
        INTO streams, floors, floor_ids, shares
        FROM ranked LEFT JOIN (SELECT rank, count(*) AS share FROM merged GROUP BY rank) AS counted USING (rank);
    END IF;

    -- FOR UPDATE, unlike a bare UPDATE, passes over a twin that an open transaction holds. What a stream cannot
    -- give is owed by the next.
    FOR i IN 1 .. coalesce(cardinality(streams), 0) LOOP
        owed := owed + shares[i];
        CONTINUE WHEN owed = 0;
        SELECT array_agg(ctid) FILTER (WHERE fresh), bool_or(NOT fresh) INTO taken, saw_expired
        FROM (
            SELECT ctid, coalesce(expires_at > now, true) AS fresh FROM {schema}.jobs
            WHERE stream = streams[i] AND (due_at, id) > (floors[i], floor_ids[i]) AND due_at <= now
            ORDER BY due_at, id LIMIT owed FOR UPDATE SKIP LOCKED
        ) AS front;
        picked := picked || taken;
        owed := owed - coalesce(cardinality(taken), 0);
        expired := expired OR saw_expired IS TRUE;
    END LOOP;
    again := again OR (cardinality(streams) > 1 AND owed > 0 AND picked <> '{}') IS TRUE;

    IF picked <> '{}' THEN
        IF cardinality(picked) = _limit THEN
            SELECT priority, due_at, id INTO last_priority, last_due, last_id
            FROM {schema}.jobs WHERE ctid = picked[_limit];
        END IF;

        -- A stamp can be out of date. A job that is not the head of a free lane steps back, which hints its lane.
        IF laned THEN
            UPDATE {schema}.jobs j SET turn_at = NULL
            WHERE ctid = ANY (picked) AND (
                id <> (SELECT id FROM {schema}.jobs h WHERE h.lane = j.lane AND h.leased_until IS NULL
                       ORDER BY coalesce(held_at, run_at), id LIMIT 1)
                OR (SELECT 1 FROM {schema}.jobs r WHERE r.lane = j.lane AND r.leased_until IS NOT NULL) IS NOT NULL
            );
            again := again OR FOUND;
        END IF;

        -- A row that stepped back has a new ctid, so it is not among these.
        RETURN QUERY
        WITH claimed AS (
            UPDATE {schema}.jobs
            SET token = _new_token, leased_until = now + make_interval(secs => _lease), started_at = now,
                attempts = least(attempts, 2147483646) + 1, waiting_key = NULL
            WHERE ctid = ANY (picked)
            RETURNING id, kind, queue, lane, payload, attempts, user_id, tenant, rights, trace,
                      run_at, turn_at, priority
        )
        SELECT id, kind, queue, lane, payload, attempts, user_id, tenant, rights, trace,
               date_part('epoch', now) - date_part('epoch', run_at), NULL
        FROM claimed ORDER BY priority DESC, greatest(run_at, turn_at), id;
    END IF;

    IF cardinality(picked) < _limit AND streams IS NOT NULL THEN
        SELECT min((SELECT due_at FROM {schema}.jobs j WHERE j.stream = s AND due_at > now ORDER BY due_at LIMIT 1))
        INTO next_due FROM unnest(streams) AS s;
    END IF;
    IF stamped IS NOT NULL THEN
        spare := EXISTS (SELECT unnest(stamped) EXCEPT SELECT unnest(picked));
    END IF;
    report := json_build_array(
        CASE WHEN again THEN 0 WHEN isfinite(next_due) THEN date_part('epoch', next_due - now) END,
        spare, expired, last_priority, date_part('epoch', last_due), last_id
    );
    RETURN NEXT;
END $$;
