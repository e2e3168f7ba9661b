-- As on PostgreSQL. With one writer, a lane needs only one hint at a time.
CREATE TABLE {schema}_hints (id INTEGER PRIMARY KEY, lane TEXT NOT NULL UNIQUE) STRICT;

CREATE TRIGGER {schema}_hint_insert AFTER INSERT ON {schema}_jobs WHEN NEW.lane IS NOT NULL AND NEW.turn_at IS NULL
BEGIN
    INSERT INTO {schema}_hints (lane) VALUES (NEW.lane) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER {schema}_hint_delete AFTER DELETE ON {schema}_jobs WHEN OLD.lane IS NOT NULL
BEGIN
    INSERT INTO {schema}_hints (lane) VALUES (OLD.lane) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER {schema}_hint_move AFTER UPDATE OF lane, run_at, held_at ON {schema}_jobs
WHEN coalesce(OLD.lane, NEW.lane) IS NOT NULL
BEGIN
    INSERT INTO {schema}_hints (lane) VALUES (coalesce(OLD.lane, NEW.lane)), (coalesce(NEW.lane, OLD.lane))
    ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER {schema}_hint_step_back AFTER UPDATE OF turn_at, token ON {schema}_jobs
WHEN NEW.lane IS NOT NULL AND NEW.turn_at IS NULL AND NEW.token IS NULL
BEGIN
    INSERT INTO {schema}_hints (lane) VALUES (NEW.lane) ON CONFLICT DO NOTHING;
END;
