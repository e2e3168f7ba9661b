-- name: alike
-- The usual case, at half the cost: jobs that differ only in their payloads, with neither a lane nor a key.
INSERT INTO {schema}.jobs (kind, queue, priority, payload, run_at, expires_at, user_id, tenant, rights, trace)
SELECT :kind::text, :queue::text, :priority::integer, unnest(:payloads::text[]),
       coalesce(to_timestamp(:at::float8), statement_timestamp() + make_interval(secs => :delay::float8)),
       coalesce(to_timestamp(:expires_at::float8), statement_timestamp() + make_interval(secs => :expires_in::float8)),
       :user_id::text, :tenant::text, :rights::text, :trace::text
WHERE (SELECT pg_notify('{name}', :signal::text)::text) = ''  -- if :signal
RETURNING id;

-- name: any
-- Returns (id, waiting_key) for each job that it wrote or replaced. Ids rise in the order of the arrays.
CREATE FUNCTION {routine}(
    _kind text[], _queue text[], _lane text[], _priority integer[], _payload text[], _waiting_key text[],
    _at float8[], _delay float8[], _expires_at float8[], _expires_in float8[],
    _user_id text[], _tenant text[], _rights text[], _trace text[], _leads_lane boolean[],
    _keys text[], _replaced text[], _hold boolean, _impatient boolean, _signal text
) RETURNS TABLE (job_id bigint, job_key text) {planned} AS $$
DECLARE
    now timestamptz := statement_timestamp();
    first_pass boolean := true;
    drawn bigint[];
    ids bigint[];
    keys text[];
    twins integer;
BEGIN
    IF _impatient THEN
        PERFORM set_config('lock_timeout', '10ms', true);
    END IF;
    IF _signal IS NOT NULL THEN
        PERFORM pg_notify('{name}', _signal);
    END IF;
    IF _keys IS NOT NULL THEN  -- a job that is written on a later pass keeps its place
        drawn := ARRAY(SELECT nextval('{schema}.jobs_id_seq') FROM unnest(_kind));
    END IF;
    LOOP
        WITH written AS (
            INSERT INTO {schema}.jobs (
                id, kind, queue, lane, priority, payload, waiting_key, run_at, expires_at,
                user_id, tenant, rights, trace, turn_at
            )
            SELECT id, kind, queue, lane, priority, payload, waiting_key,
                   coalesce(to_timestamp(at), now + make_interval(secs => delay)),
                   coalesce(to_timestamp(expires_at), now + make_interval(secs => expires_in)),
                   user_id, tenant, rights, trace,
                   -- The first job of an empty lane has its turn at once. The claim checks, so a guess is safe.
                   CASE WHEN leads_lane
                         AND (SELECT 1 FROM {schema}.jobs j WHERE j.lane = new.lane AND j.leased_until IS NULL
                              ORDER BY coalesce(j.held_at, j.run_at) DESC LIMIT 1) IS NULL
                         AND (SELECT 1 FROM {schema}.jobs j
                              WHERE j.lane = new.lane AND j.leased_until IS NOT NULL) IS NULL
                   THEN now END
            FROM (
                SELECT coalesce(drawn_id, nextval('{schema}.jobs_id_seq')) AS id, *
                FROM unnest(_kind, _queue, _lane, _priority, _payload, _waiting_key, _at, _delay, _expires_at,
                            _expires_in, _user_id, _tenant, _rights, _trace, _leads_lane, drawn)
                    AS given (kind, queue, lane, priority, payload, waiting_key, at, delay, expires_at,
                              expires_in, user_id, tenant, rights, trace, leads_lane, drawn_id)
                WHERE first_pass OR waiting_key IN (SELECT unnest(_keys))
            ) AS new
            ORDER BY waiting_key COLLATE "C"  -- one order for all, so that rival batches cannot deadlock
            ON CONFLICT (waiting_key) WHERE waiting_key IS NOT NULL DO NOTHING
            RETURNING id, waiting_key
        )
        SELECT array_agg(id), array_agg(waiting_key) INTO ids, keys FROM written;
        RETURN QUERY SELECT * FROM unnest(ids, keys);

        EXIT WHEN _keys IS NULL;
        _keys := ARRAY(SELECT unnest(_keys) EXCEPT SELECT unnest(keys) ORDER BY 1);
        EXIT WHEN cardinality(_keys) = 0;

        -- The rest have twins. A claim may take a twin first, and the lock that lost to it would stay and block that
        -- job's completion: so on any miss, undo this block and insert again.
        BEGIN
            ids := '{}';
            keys := '{}';
            IF _replaced IS NOT NULL THEN
                WITH replaced AS (
                    UPDATE {schema}.jobs j
                    SET payload = new.payload, user_id = new.user_id, rights = new.rights, trace = new.trace,
                        run_at = coalesce(to_timestamp(new.at), now + make_interval(secs => new.delay)),
                        expires_at = coalesce(to_timestamp(new.expires_at), now + make_interval(secs => new.expires_in))
                    FROM (
                        SELECT * FROM unnest(_waiting_key, _payload, _user_id, _rights, _trace, _at, _delay,
                                             _expires_at, _expires_in)
                            AS given (key, payload, user_id, rights, trace, at, delay, expires_at, expires_in)
                        WHERE key IN (SELECT unnest(_keys) INTERSECT SELECT unnest(_replaced))
                        ORDER BY key COLLATE "C"
                    ) AS new
                    WHERE j.waiting_key BETWEEN new.key AND new.key AND coalesce(j.expires_at > now, true)
                    RETURNING j.id, j.waiting_key
                )
                SELECT array_agg(id), array_agg(waiting_key) INTO ids, keys FROM replaced;
            END IF;
            IF _hold THEN
                -- Claims skip a twin that is locked, so it starts only after the caller's transaction.
                SELECT count(*) INTO twins FROM (
                    SELECT FROM {schema}.jobs WHERE waiting_key = ANY (_keys) AND coalesce(expires_at > now, true)
                    FOR KEY SHARE
                ) AS held;
            ELSE
                SELECT count(*) INTO twins FROM {schema}.jobs
                WHERE waiting_key = ANY (_keys) AND coalesce(expires_at > now, true);
            END IF;
            IF twins < cardinality(_keys)
               OR EXISTS (SELECT unnest(_keys) INTERSECT SELECT unnest(_replaced) EXCEPT SELECT unnest(keys)) THEN
                RAISE no_data_found;
            END IF;
            RETURN QUERY SELECT * FROM unnest(ids, keys);
            EXIT;
        EXCEPTION WHEN no_data_found THEN
            -- An expired twin will never run, so it must not turn its work away.
            UPDATE {schema}.jobs SET waiting_key = NULL WHERE waiting_key = ANY (_keys) AND expires_at <= now;
            first_pass := false;
        END;
    END LOOP;
END $$;
