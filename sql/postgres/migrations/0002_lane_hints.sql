-- Lanes whose next job may have changed. The claim takes each hint and stamps turn_at on that lane's head.
-- Triggers write them, so that edits by hand count; they are only appended, so that open transactions never block
-- each other.
CREATE TABLE {schema}.hints (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    lane text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on, vacuum_truncate = off);

CREATE FUNCTION {schema}.hint() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_LEVEL = 'ROW' THEN
        INSERT INTO {schema}.hints (lane)
        SELECT DISTINCT lane FROM unnest(ARRAY[OLD.lane, NEW.lane]) AS lane WHERE lane IS NOT NULL;
    ELSIF NOT EXISTS (SELECT FROM changed WHERE lane IS NOT NULL) THEN
        NULL;  -- looking first costs plain jobs half as much as an INSERT of nothing
    ELSIF TG_OP = 'INSERT' THEN
        INSERT INTO {schema}.hints (lane) SELECT DISTINCT lane FROM changed WHERE lane IS NOT NULL AND turn_at IS NULL;
    ELSE
        INSERT INTO {schema}.hints (lane) SELECT DISTINCT lane FROM changed WHERE lane IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER hint_insert AFTER INSERT ON {schema}.jobs REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.hint();
CREATE TRIGGER hint_delete AFTER DELETE ON {schema}.jobs REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.hint();
-- Naming the columns spares claims and renewals the trigger's cost.
CREATE TRIGGER hint_move AFTER UPDATE OF lane, run_at, held_at ON {schema}.jobs
    FOR EACH ROW WHEN (coalesce(OLD.lane, NEW.lane) IS NOT NULL) EXECUTE FUNCTION {schema}.hint();
CREATE TRIGGER hint_step_back AFTER UPDATE OF turn_at, token ON {schema}.jobs
    FOR EACH ROW WHEN (NEW.lane IS NOT NULL AND NEW.turn_at IS NULL AND NEW.token IS NULL)
    EXECUTE FUNCTION {schema}.hint();
