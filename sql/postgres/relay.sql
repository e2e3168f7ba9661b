-- Completes jobs and claims their successors in one commit. The completed come first, as rows that hold only an id.
SELECT id, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM ({@complete}) AS ended (id)
UNION ALL
{@claim};
