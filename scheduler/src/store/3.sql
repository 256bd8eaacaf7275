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
