-- Counts of history by minute, so that stats and charts need not read it. Failed attempts count as state 'failed'.
-- Rows are only appended, so that commits never wait for each other; workers fold them together.
CREATE TABLE {schema}.tallies (
    minute bigint NOT NULL,                       -- since the epoch; 0 holds all that is older than a day
    jobs   bigint NOT NULL,
    queue  text COLLATE "C" NOT NULL,
    state  text COLLATE "C" NOT NULL
);

CREATE FUNCTION {schema}.tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        DELETE FROM {schema}.tallies;
    ELSE
        INSERT INTO {schema}.tallies (minute, jobs, queue, state)
        SELECT floor(date_part('epoch', finished_at) / 60), count(*) * TG_ARGV[0]::int, queue, state
        FROM changed GROUP BY 1, queue, state;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER tally_insert AFTER INSERT ON {schema}.history REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.tally(1);
CREATE TRIGGER tally_delete AFTER DELETE ON {schema}.history REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.tally('-1');
CREATE TRIGGER tally_update_new AFTER UPDATE ON {schema}.history REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.tally(1);
CREATE TRIGGER tally_update_old AFTER UPDATE ON {schema}.history REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.tally('-1');
CREATE TRIGGER tally_truncate AFTER TRUNCATE ON {schema}.history
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.tally();
