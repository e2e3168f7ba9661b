-- name: identity
SELECT system_identifier || '/' || current_database() FROM pg_control_system();

-- name: backend
SELECT pg_backend_pid();

-- name: notify
SELECT pg_notify('{name}', :signal);

-- name: reset
-- After the app has had a transaction on the connection.
RESET ROLE;
RESET ALL;
CLOSE ALL;
UNLISTEN *;
SELECT pg_advisory_unlock_all();

-- name: restore
-- The statements that put back what `init` has set.
SELECT coalesce(string_agg(format('SELECT set_config(%L, %L, false);', name, current_setting(name)), ' '), '')
FROM (SELECT name FROM pg_settings WHERE source = 'session' UNION ALL SELECT 'role') AS changed;
