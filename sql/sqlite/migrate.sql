-- name: installed
SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = '{schema}_migrations');

-- name: applied
SELECT name FROM {schema}_migrations;

-- name: prepare
-- The transaction's write lock keeps rivals out.
CREATE TABLE IF NOT EXISTS {schema}_migrations (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- name: record
INSERT INTO {schema}_migrations (name) VALUES ('{migration}');

-- name: uninstall
DROP VIEW {schema}_streams;
DROP TABLE {schema}_jobs;
DROP TABLE {schema}_history;
DROP TABLE {schema}_hints;
DROP TABLE {schema}_tallies;
DROP TABLE {schema}_paused;
DROP TABLE {schema}_schedules;
DROP TABLE {schema}_migrations;
