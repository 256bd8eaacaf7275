-- Times are microseconds since 1970.

CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

-- What changes as a job runs. Its bulk is in specs, so that these rows stay small.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT,
    name TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    total INTEGER NOT NULL,
    succeeded INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    -- NULL until the job is over.
    state TEXT,
    cancelling INTEGER NOT NULL DEFAULT 0,
    -- Its hooks have yet to be called.
    notify INTEGER NOT NULL DEFAULT 0,
    submitted INTEGER NOT NULL,
    started INTEGER,
    ended INTEGER
) STRICT;
CREATE UNIQUE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (name);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended IS NOT NULL;
CREATE INDEX jobs_to_notify ON jobs (id) WHERE notify;

CREATE TABLE specs (
    job INTEGER PRIMARY KEY,
    -- Tells a repeated submission from another job under the same key.
    fingerprint TEXT NOT NULL,
    hooks TEXT,
    items TEXT NOT NULL,
    definition TEXT NOT NULL,
    core TEXT NOT NULL
) STRICT;

-- A job's lines, as JSON lists of a fixed length.
CREATE TABLE items (job INTEGER, chunk INTEGER, list TEXT NOT NULL, PRIMARY KEY (job, chunk)) STRICT;

CREATE TABLE dependencies (job INTEGER, after INTEGER, PRIMARY KEY (job, after)) STRICT, WITHOUT ROWID;
CREATE INDEX dependants ON dependencies (after);

CREATE TABLE inputs (
    job INTEGER, path TEXT, blob TEXT, executable INTEGER NOT NULL, PRIMARY KEY (job, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX inputs_by_blob ON inputs (blob, job);

-- A member that has never run has no row anywhere.
CREATE TABLE attempts (
    job INTEGER,
    member INTEGER,
    number INTEGER,
    outcome TEXT NOT NULL,
    -- 'result' is the member's one result. 'setback' counts against a retry budget. A user's retry makes both 'past'.
    standing TEXT NOT NULL,
    host TEXT NOT NULL,
    recorded INTEGER NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (job, member, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE executors (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, agent TEXT NOT NULL, site TEXT NOT NULL) STRICT;
CREATE TABLE leases (id INTEGER PRIMARY KEY, executor INTEGER NOT NULL, shape TEXT NOT NULL) STRICT;
CREATE TABLE assignments (
    job INTEGER, member INTEGER, executor INTEGER NOT NULL, lease INTEGER NOT NULL, PRIMARY KEY (job, member)
) STRICT, WITHOUT ROWID;

CREATE TABLE queues (name TEXT PRIMARY KEY, cap INTEGER, paused INTEGER NOT NULL) STRICT, WITHOUT ROWID;
