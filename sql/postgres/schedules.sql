-- name: list
SELECT name, cadence, timezone,
       date_part('epoch', tick_at), date_part('epoch', last_run_at), date_part('epoch', next_run_at)
FROM {schema}.schedules ORDER BY name;

-- name: declare
-- A schedule that is known keeps its last tick.
INSERT INTO {schema}.schedules (name, cadence, timezone, tick_at, next_run_at)
VALUES (:name, :cadence, :timezone, to_timestamp(:tick_at), to_timestamp(:next_run_at))
ON CONFLICT (name) DO UPDATE SET cadence = excluded.cadence, timezone = excluded.timezone,
    next_run_at = CASE WHEN schedules.tick_at IS NOT DISTINCT FROM excluded.tick_at THEN excluded.next_run_at
                       ELSE schedules.next_run_at END;

-- name: tick
-- Of rival workers, only the one that still sees the previous tick moves it.
UPDATE {schema}.schedules
SET tick_at = to_timestamp(:tick_at), next_run_at = to_timestamp(:next_run_at), last_run_at = statement_timestamp()
WHERE name = :name AND tick_at IS NOT DISTINCT FROM to_timestamp(:previous)
RETURNING name;
