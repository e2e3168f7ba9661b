INSERT INTO {schema}_history (
    id, run_at, created_at, started_at, finished_at, attempts, priority, state, kind, queue, lane, payload,
    user_id, tenant, rights, trace, progress, failures, error, result
)
SELECT j.id, run_at, created_at, started_at, :now, attempts, priority, coalesce({row.state}, 'completed'),
       kind, queue, lane, payload, user_id, tenant, rights, trace, {row.progress},
       iif({row.failure} IS NULL, failures, coalesce(failures, '') || :now || ' ' || {row.failure} || char(10)),
       {row.error}, {row.result}
FROM json_each(:rows) AS given CROSS JOIN {schema}_jobs j ON j.id = {row.id}
WHERE token IS {row.token} AND (NOT cancelling OR {row.state} = 'cancelled');

DELETE FROM {schema}_jobs WHERE id IN (
    SELECT h.id FROM json_each(:rows) AS given CROSS JOIN {schema}_history h ON h.id = {row.id}
    WHERE h.finished_at = :now
)
RETURNING id;
