-- One row for each ending of a job whose hooks have yet to be called.
CREATE TABLE notifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL, state TEXT NOT NULL, ended INTEGER NOT NULL
) STRICT;
CREATE INDEX notifications_by_job ON notifications (job);
INSERT INTO notifications (job, state, ended) SELECT id, state, ended FROM jobs WHERE notify ORDER BY id;
DROP INDEX jobs_to_notify;
ALTER TABLE jobs DROP COLUMN notify;

ALTER TABLE inputs ADD COLUMN mode INTEGER;
ALTER TABLE inputs ADD COLUMN link TEXT;

-- How many of the members that succeeded took over an earlier job's result.
ALTER TABLE jobs ADD COLUMN reused INTEGER NOT NULL DEFAULT 0;
-- Its input files are read again before its next member starts.
ALTER TABLE jobs ADD COLUMN inputs_stale INTEGER NOT NULL DEFAULT 0;

-- NULL, or the state in which a job that starts nothing more will end.
ALTER TABLE jobs ADD COLUMN stopped TEXT;
UPDATE jobs SET stopped = 'cancelled' WHERE cancelling;
UPDATE jobs SET stopped = 'succeeded' WHERE succeeded AND (SELECT core ->> 'race' FROM specs WHERE job = id) IS 1;
ALTER TABLE jobs DROP COLUMN cancelling;

-- The earlier job has succeeded. This outlasts that job's pruning.
ALTER TABLE dependencies ADD COLUMN met INTEGER NOT NULL DEFAULT 0;
UPDATE dependencies SET met = 1 WHERE after IN (SELECT id FROM jobs WHERE state = 'succeeded');
-- One that is gone had succeeded, unless nothing else explains why its dependant was skipped.
UPDATE dependencies SET met = 1 WHERE after NOT IN (SELECT id FROM jobs) AND (
    (SELECT state FROM jobs WHERE id = job) IS NOT 'skipped' OR EXISTS (
        SELECT 1 FROM dependencies AS other JOIN jobs ON id = other.after
        WHERE other.job = dependencies.job AND state != 'succeeded'
    )
);

-- For a setback: the member's budgets after it, as JSON, and when the member is ready again.
ALTER TABLE attempts ADD COLUMN retry_counts TEXT;
ALTER TABLE attempts ADD COLUMN retry_at INTEGER;
UPDATE attempts SET retry_counts = (
    SELECT json_object('failures', sum(outcome = 'failed'), 'losses', sum(outcome IN ('lost', 'interrupted')))
    FROM attempts AS so_far
    WHERE job = attempts.job AND member = attempts.member AND number <= attempts.number AND standing = 'setback'
) WHERE standing = 'setback';

-- Submitters' variables, by hash. Many jobs share one.
CREATE TABLE environments (hash TEXT PRIMARY KEY, variables TEXT NOT NULL) STRICT;
ALTER TABLE specs ADD COLUMN environment TEXT;
CREATE INDEX specs_by_environment ON specs (environment) WHERE environment IS NOT NULL;
UPDATE specs SET definition = json_set(definition, '$.here', json('true'))
WHERE definition ->> 'local' AND definition ->> 'cwd' IS NOT NULL;
-- These were taken of requests of another form. Without one, a key's job is told by its command and its items.
UPDATE specs SET fingerprint = '';

-- Jobs that are gone, but for rows that are removed a slice at a time.
CREATE TABLE pruned (job INTEGER PRIMARY KEY) STRICT;
