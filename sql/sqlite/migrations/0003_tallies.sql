-- As on PostgreSQL. With one writer, the counts are updated in place.
CREATE TABLE {schema}_tallies (
    minute INTEGER NOT NULL,
    queue  TEXT NOT NULL,
    state  TEXT NOT NULL,
    jobs   INTEGER NOT NULL,
    PRIMARY KEY (minute, queue, state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER {schema}_tally_insert AFTER INSERT ON {schema}_history
BEGIN
    INSERT INTO {schema}_tallies VALUES (CAST(NEW.finished_at / 60 AS INTEGER), NEW.queue, NEW.state, 1)
    ON CONFLICT DO UPDATE SET jobs = jobs + 1;
END;
CREATE TRIGGER {schema}_tally_delete AFTER DELETE ON {schema}_history
BEGIN
    INSERT INTO {schema}_tallies VALUES (CAST(OLD.finished_at / 60 AS INTEGER), OLD.queue, OLD.state, -1)
    ON CONFLICT DO UPDATE SET jobs = jobs - 1;
END;
CREATE TRIGGER {schema}_tally_update AFTER UPDATE OF finished_at, queue, state ON {schema}_history
BEGIN
    INSERT INTO {schema}_tallies VALUES (CAST(OLD.finished_at / 60 AS INTEGER), OLD.queue, OLD.state, -1),
                                        (CAST(NEW.finished_at / 60 AS INTEGER), NEW.queue, NEW.state, 1)
    ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs;
END;
