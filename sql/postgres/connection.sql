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
-- The statements that put back what `init` has set. PostgreSQL lists no custom variables, so :names holds the
-- dotted words in init's statements.
SELECT coalesce(string_agg(format('SELECT set_config(%L, %L, false);', name, current_setting(name)), ' '), '')
FROM (
    SELECT name FROM pg_settings WHERE source = 'session'
    UNION ALL SELECT DISTINCT name FROM unnest(:names::text[]) AS name WHERE current_setting(name, true) <> ''
    UNION ALL SELECT 'role'
) AS changed;
