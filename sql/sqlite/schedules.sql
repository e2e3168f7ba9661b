-- name: list
SELECT name, cadence, timezone, tick_at, last_run_at, next_run_at FROM {schema}_schedules ORDER BY name;

-- name: declare
INSERT INTO {schema}_schedules (name, cadence, timezone, tick_at, next_run_at)
VALUES (:name, :cadence, :timezone, :tick_at, :next_run_at)
ON CONFLICT (name) DO UPDATE SET cadence = excluded.cadence, timezone = excluded.timezone,
    next_run_at = iif(tick_at IS excluded.tick_at, excluded.next_run_at, next_run_at);

-- name: tick
UPDATE {schema}_schedules SET tick_at = :tick_at, next_run_at = :next_run_at, last_run_at = :now
WHERE name = :name AND tick_at IS :previous
RETURNING name;
