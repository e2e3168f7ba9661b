-- Each query lists what breaks the promise above it, on both databases.

-- each acknowledged job ended, in the state that it should
SELECT a.job, a.fate, h.state, h.error FROM acknowledged a LEFT JOIN {queue}history h ON h.id = a.job
WHERE h.id IS NULL OR NOT (
    h.state = a.fate OR a.fate = 'debounced' AND h.state = 'completed' OR a.fate = 'either' AND h.state <> 'dead'
);

-- each completed job's effect exists exactly once
SELECT h.id, count(l.job) FROM {queue}history h LEFT JOIN ledger l ON l.job = h.id
WHERE h.state = 'completed' GROUP BY h.id HAVING count(l.job) <> 1;

-- each id belongs to the job that it was given for, and no debounce lost a payload
SELECT a.job, a.ref, l.ref FROM acknowledged a JOIN ledger l ON l.job = a.job
WHERE l.ref < a.ref OR l.ref > a.ref AND a.fate <> 'debounced';

-- no enqueue was doubled
SELECT kind, ref FROM ledger GROUP BY kind, ref HAVING count(*) > 1;

-- no rolled-back enqueue ran
SELECT l.job, l.ref FROM ledger l JOIN rolled_back r ON r.ref = l.ref
WHERE l.kind NOT IN ('Audit', 'Tick', 'Forgery:on_dead');

-- no failed attempt left an effect
SELECT l.job, l.attempt, h.state FROM ledger l LEFT JOIN {queue}history h ON h.id = l.job
WHERE l.failed = 1 OR h.id IS NULL OR h.state <> 'completed';

-- no stale run committed
SELECT l.job, l.attempt, h.attempts FROM ledger l JOIN {queue}history h ON h.id = l.job
WHERE l.attempt <> h.attempts OR l.began < {epoch}h.started_at);

-- no lane's commits overlapped
SELECT lane, job FROM (
    SELECT h.lane, l.job, l.began, lag({epoch}h.finished_at)) OVER (PARTITION BY h.lane ORDER BY l.line) AS free_since
    FROM ledger l JOIN {queue}history h ON h.id = l.job WHERE h.lane IS NOT NULL
) AS turns WHERE began < free_since;

-- no lane's commits came out of order
SELECT lane, job FROM (
    SELECT h.lane, l.job, l.ref, h.kind = 'StandingOrder' OR h.run_at = h.created_at AS kept_its_place,
           max(l.ref) OVER (PARTITION BY h.lane ORDER BY l.line) AS furthest
    FROM acknowledged a JOIN {queue}history h ON h.id = a.job JOIN ledger l ON l.job = a.job WHERE h.lane IS NOT NULL
) AS turns WHERE kept_its_place AND ref < furthest;

-- no lane is stranded, nor any other job
SELECT id, kind, lane, attempts FROM {queue}jobs WHERE kind <> 'Tick';

-- each balance is the sum of its ledger lines
SELECT account, line FROM (
    SELECT account, line, balance, sum(amount) OVER (PARTITION BY account ORDER BY line) AS total
    FROM ledger WHERE balance IS NOT NULL
) AS lines WHERE balance <> total;

-- each till holds every fee once
SELECT id, fees FROM tills WHERE fees <> (SELECT count(*) FROM ledger WHERE kind = 'Fee');

-- each transfer was followed by its credit, so no money was made or lost
SELECT ref, sum(amount) FROM ledger WHERE balance IS NOT NULL GROUP BY ref HAVING sum(amount) <> 0;

-- some run saw the last change behind each waiting key
SELECT r.book, r.written, l.seen FROM (SELECT book, count(*) AS written FROM receipts GROUP BY book) AS r
LEFT JOIN (SELECT account, max(amount) AS seen FROM ledger WHERE kind = 'Audit' GROUP BY account) AS l
    ON l.account = r.book
WHERE r.written <> coalesce(l.seen, 0);

-- each death reached its hook once
SELECT id FROM (
    SELECT id, 1 AS owed FROM {queue}history WHERE state = 'dead'
    UNION ALL SELECT ref, -1 FROM ledger WHERE kind = 'Forgery:on_dead'
) AS deaths GROUP BY id HAVING sum(owed) <> 0;

-- each job that cancel() accepted ended cancelled
SELECT c.job, h.state FROM cancelled c LEFT JOIN {queue}history h ON h.id = c.job
WHERE h.id IS NULL OR h.state <> 'cancelled';

-- no job started while its queue was paused
SELECT id FROM (
    /* started_at is when the claim was sent. It may read the queue only after the resume, so the end must count too. */
    SELECT id, {epoch}started_at) AS started, {epoch}finished_at) AS finished FROM {queue}history
    WHERE queue = '{paused_queue}'
) AS h
JOIN pauses ON started > since AND finished < until;

-- no job started after it had expired
SELECT id FROM {queue}history WHERE kind = 'Offer' AND {epoch}started_at) - {epoch}created_at) > {offer_life} + 0.001;

-- the schedule fired, and no more often than its cadence
SELECT ticks, span FROM (
    SELECT count(*) AS ticks, {epoch}max(created_at)) - (SELECT {epoch}min(created_at)) FROM {queue}history) AS span
    FROM {queue}history WHERE kind = 'Tick'
) AS fired WHERE ticks = 0 OR ticks > span / {tick} + 3;
