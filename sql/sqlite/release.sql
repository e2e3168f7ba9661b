INSERT INTO {schema}_tallies (minute, queue, state, jobs)
SELECT CAST(:now / 60 AS INTEGER), queue, 'failed', 1
FROM json_each(:rows) AS given CROSS JOIN {schema}_jobs j ON j.id = {row.id}
WHERE {row.failure} IS NOT NULL AND token = {row.token} AND NOT cancelling
ON CONFLICT DO UPDATE SET jobs = jobs + 1;

UPDATE {schema}_jobs AS target
SET token = NULL, leased_until = NULL, turn_at = NULL, progress = NULL,
    suspect = coalesce({row.suspect}, suspect), attempts = attempts - {row.refund},
    run_at = coalesce(:now + {row.delay}, run_at),
    held_at = CASE WHEN {row.hold} THEN coalesce(held_at, run_at) WHEN {row.delay} IS NULL THEN held_at END,
    failures = coalesce(
        coalesce(substr(failures, -:failures_kept), '') || :now || ' ' || {row.failure} || char(10), failures
    )
FROM json_each(:rows) AS given
WHERE target.id = {row.id} AND token = {row.token} AND NOT cancelling
RETURNING id;
