-- name: installed
SELECT to_regclass('{schema}.migrations') IS NOT NULL;

-- name: applied
SELECT name FROM {schema}.migrations;

-- name: prepare
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(hashtext('asyncjobs migrate'), hashtext('{name}'));
-- CREATE SCHEMA IF NOT EXISTS needs the right to create schemas even when it has nothing to do.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{name}') THEN CREATE SCHEMA {schema}; END IF;
END $$;
CREATE TABLE IF NOT EXISTS {schema}.migrations (name text PRIMARY KEY);

-- name: record
INSERT INTO {schema}.migrations (name) VALUES ('{migration}');

-- name: uninstall
DROP VIEW {schema}.streams;
DROP TABLE {schema}.jobs, {schema}.history, {schema}.hints, {schema}.tallies, {schema}.paused, {schema}.schedules;
DO $$
DECLARE routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = '{schema}'::regnamespace
          AND (proname IN ('hint', 'tally') OR proname IN (SELECT name FROM {schema}.migrations))
    LOOP
        EXECUTE 'DROP FUNCTION ' || routine;
    END LOOP;
    DROP TABLE {schema}.migrations;
    BEGIN
        DROP SCHEMA {schema};
    EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN
        NULL;  -- the schema is someone else's too
    END;
END $$;
