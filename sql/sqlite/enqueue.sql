-- name: alike
INSERT INTO {schema}_jobs (kind, queue, priority, payload, run_at, expires_at, user_id, tenant, rights, trace, created_at)
SELECT :kind, :queue, :priority, value, coalesce(:at, :now + :delay), coalesce(:expires_at, :now + :expires_in),
       :user_id, :tenant, :rights, :trace, :now
FROM json_each(:payloads)
RETURNING id;

-- name: any
-- Rows arrive as one JSON array, so that a batch is one step and needs the GIL only once. No twin needs holding: the
-- caller's transaction has the write lock, so no claim can run before it ends.

-- if :keys
UPDATE {schema}_jobs INDEXED BY {schema}_jobs_waiting_key SET waiting_key = NULL
WHERE waiting_key IN (SELECT value FROM json_each(:keys)) AND waiting_key IS NOT NULL AND expires_at <= :now;

INSERT INTO {schema}_jobs (
    kind, queue, lane, priority, payload, waiting_key, run_at, expires_at, user_id, tenant, rights, trace,
    created_at, turn_at
)
SELECT {row.kind}, {row.queue}, {row.lane}, {row.priority}, {row.payload}, {row.waiting_key},
       coalesce({row.at}, :now + {row.delay}), coalesce({row.expires_at}, :now + {row.expires_in}),
       {row.user_id}, {row.tenant}, {row.rights}, {row.trace}, :now,
       CASE WHEN {row.leads_lane}
             AND NOT EXISTS (SELECT 1 FROM {schema}_jobs INDEXED BY {schema}_jobs_lane_order
                             WHERE lane = {row.lane} AND leased_until IS NULL)
             AND NOT EXISTS (SELECT 1 FROM {schema}_jobs INDEXED BY {schema}_jobs_running
                             WHERE lane = {row.lane} AND leased_until IS NOT NULL)
       THEN :now END
FROM json_each(:rows) AS given WHERE true
-- if :keys
ON CONFLICT (waiting_key) WHERE waiting_key IS NOT NULL DO UPDATE
SET payload = excluded.payload, user_id = excluded.user_id, rights = excluded.rights, trace = excluded.trace,
    run_at = excluded.run_at, expires_at = excluded.expires_at
WHERE excluded.waiting_key IN (SELECT value FROM json_each(:replaced))

RETURNING id, waiting_key;
