UPDATE {schema}_jobs SET token = :token, leased_until = :now + :lease
WHERE id IN (
    SELECT id FROM {schema}_jobs INDEXED BY {schema}_jobs_running
    WHERE leased_until IS NOT NULL AND (
        token IN (SELECT value FROM json_each(:lost_tokens))
        OR leased_until < :before AND token NOT IN (SELECT value FROM json_each(:own_tokens))
           AND (kind IN (SELECT value FROM json_each(:kinds)) OR cancelling)
    )
    LIMIT :limit
)
RETURNING id, kind, queue, lane, payload, attempts, user_id, tenant, rights, trace, 0.0, NULL;
