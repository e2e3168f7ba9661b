UPDATE {schema}_jobs AS target SET leased_until = :now + :lease, progress = {row.progress}
FROM json_each(:rows) AS given
WHERE target.id = {row.id} AND token = {row.token}
RETURNING id, token, true, cancelling;
