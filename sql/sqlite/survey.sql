WITH running AS (
    SELECT id, kind, leased_until, cancelling FROM {schema}_jobs INDEXED BY {schema}_jobs_running
    WHERE leased_until IS NOT NULL
)
SELECT :now,
       (SELECT json_group_array(json_array(track, queue, kind)) FROM {schema}_streams),
       EXISTS (SELECT 1 FROM {schema}_hints),
       EXISTS (SELECT 1 FROM running
               WHERE leased_until < :now AND (kind IN (SELECT value FROM json_each(:kinds)) OR cancelling)),
       EXISTS (SELECT 1 FROM {schema}_jobs INDEXED BY {schema}_jobs_expiry WHERE expires_at <= :now AND token IS NULL),
       EXISTS (SELECT 1 FROM {schema}_history INDEXED BY {schema}_history_purge
               WHERE state <> 'dead' AND finished_at < :now - :retention),
       (SELECT json_group_array(id) FROM running WHERE cancelling);
