-- Format 5. Times are microseconds since 1970. A column that names a type holds that type as JSON, or for an enum
-- the name of its variant. SQL never looks inside the JSON.

CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

-- What changes as a job runs, and what jobs are searched by. The bulk is in specs, so that these rows stay small.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT,
    -- For a step of a workload: the workload's job, and the name that is unique among its steps.
    parent INTEGER,
    step TEXT,
    name TEXT NOT NULL,
    owner TEXT NOT NULL DEFAULT '',
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    executor TEXT NOT NULL, -- ExecutorKind
    total INTEGER NOT NULL,
    succeeded INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    -- How many of the members that succeeded took over an earlier job's result.
    reused INTEGER NOT NULL DEFAULT 0,
    -- It can still be given more members.
    open_ended INTEGER NOT NULL DEFAULT 0,
    -- A user keeps it and its steps from starting members.
    held INTEGER NOT NULL DEFAULT 0,
    -- Its input files are read again before its next member starts.
    inputs_stale INTEGER NOT NULL DEFAULT 0,
    -- Its last row in attempts when a user last retried it. Up to that row, only successes still count.
    reopened_after INTEGER NOT NULL DEFAULT 0,
    -- State. NULL, or the state in which a job that starts nothing more will end.
    stopped TEXT,
    -- State. NULL until the job is over.
    state TEXT,
    -- Why the server has given the job up, if it has.
    error TEXT,
    submitted INTEGER NOT NULL,
    started INTEGER,
    ended INTEGER
) STRICT;
CREATE UNIQUE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_step ON jobs (parent, step) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (name);
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended IS NOT NULL;

CREATE TABLE specs (
    job INTEGER PRIMARY KEY,
    -- Tells a repeated submission from another job under the same key. It is empty in jobs from formats 1 and 2.
    fingerprint TEXT NOT NULL,
    -- The hash of a row in environments.
    environment TEXT,
    hooks TEXT, -- Hooks
    items TEXT NOT NULL, -- ItemsRow
    spec TEXT NOT NULL -- JobSpec
) STRICT;
CREATE INDEX specs_by_environment ON specs (environment) WHERE environment IS NOT NULL;

-- Submitters' variables. Many jobs share one row.
CREATE TABLE environments (hash TEXT PRIMARY KEY, variables TEXT NOT NULL) STRICT;

-- A part of a job's list of items, from the index `first` on.
CREATE TABLE items (
    job INTEGER,
    first INTEGER,
    list TEXT NOT NULL, -- Vec<String>
    PRIMARY KEY (job, first)
) STRICT;

CREATE TABLE dependencies (
    job INTEGER,
    after INTEGER,
    -- The earlier job was waited for as a whole, and that is over. This outlasts that job's pruning.
    met INTEGER NOT NULL DEFAULT 0,
    -- The job reads files that the earlier one declares.
    gives_files INTEGER NOT NULL DEFAULT 0,
    awaited TEXT NOT NULL DEFAULT 'success', -- Awaited
    PRIMARY KEY (job, after)
) STRICT, WITHOUT ROWID;
CREATE INDEX dependants ON dependencies (after);

-- A row is a Link. It has fewer than 2^scale members, so those that cover an index are found without a scan.
CREATE TABLE links (
    job INTEGER, scale INTEGER, start INTEGER, after INTEGER, position INTEGER,
    end INTEGER NOT NULL, needs_start INTEGER NOT NULL, needs_end INTEGER NOT NULL, pairwise INTEGER NOT NULL,
    PRIMARY KEY (job, scale, start, after, position)
) STRICT, WITHOUT ROWID;

-- A row is a Skip.
CREATE TABLE skipped (
    job INTEGER, start INTEGER, end INTEGER NOT NULL, for_job INTEGER NOT NULL, for_member INTEGER,
    pairwise INTEGER NOT NULL, PRIMARY KEY (job, start)
) STRICT, WITHOUT ROWID;

-- Ranges of members that were dropped. `last` is part of the range.
CREATE TABLE dropped (job INTEGER, first INTEGER, last INTEGER NOT NULL, PRIMARY KEY (job, first)) STRICT, WITHOUT ROWID;

-- Finds the earlier jobs whose results a job may reuse.
CREATE TABLE works (
    job INTEGER PRIMARY KEY,
    -- See identity.rs.
    work TEXT NOT NULL,
    -- The job's attempts before this cursor were of other work, which a retry has replaced.
    since INTEGER NOT NULL,
    -- What it has left in the places that its members share. See server/reuse/shared_outputs.rs.
    shared_outputs TEXT
) STRICT;
CREATE INDEX works_by_hash ON works (work);

-- The files that travel with a job.
CREATE TABLE inputs (
    job INTEGER, path TEXT, blob TEXT, executable INTEGER NOT NULL, mode INTEGER, link TEXT,
    -- For a file that the server has read from its submitter's disk: when it was last modified there.
    modified INTEGER,
    PRIMARY KEY (job, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX inputs_by_blob ON inputs (blob, job);

-- Contents that are too small for a file of their own. See blobs.rs.
CREATE TABLE small_blobs (blob TEXT PRIMARY KEY, content BLOB NOT NULL) STRICT;

-- The contents that a job's attempts have sent, whatever their outcome.
CREATE TABLE returned (job INTEGER, blob TEXT, PRIMARY KEY (job, blob)) STRICT, WITHOUT ROWID;
CREATE INDEX returned_by_blob ON returned (blob);

-- A content stays until this time, even if no job names it. Then the pruner looks at it.
CREATE TABLE pins (blob TEXT PRIMARY KEY, until INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX pins_by_time ON pins (until);
CREATE TRIGGER input_removed AFTER DELETE ON inputs WHEN old.blob IS NOT NULL BEGIN
    INSERT INTO pins VALUES (old.blob, 0) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER returned_removed AFTER DELETE ON returned BEGIN
    INSERT INTO pins VALUES (old.blob, 0) ON CONFLICT DO NOTHING;
END;

-- The files, folders and links that members left when they succeeded. One that stayed in place is not in returned.
CREATE TABLE outputs (
    job INTEGER, path TEXT, member INTEGER, blob TEXT, executable INTEGER NOT NULL, mode INTEGER, link TEXT,
    PRIMARY KEY (job, path, member)
) STRICT, WITHOUT ROWID;
CREATE INDEX outputs_by_member ON outputs (job, member);

-- The steps whose outputs become a job's items.
CREATE TABLE feeders (job INTEGER, feeder INTEGER, PRIMARY KEY (job, feeder)) STRICT, WITHOUT ROWID;

-- Attempts that ended in one commit, of members from `first` to `last`. Rows stay until their job goes; see attempts.rs.
-- A member that has never run is in no row.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    -- Not all of them succeeded.
    has_failures INTEGER NOT NULL,
    recorded INTEGER NOT NULL,
    list TEXT NOT NULL -- Vec<AttemptRow>
) STRICT;
CREATE INDEX attempts_in_order ON attempts (job);
CREATE INDEX attempts_by_member ON attempts (job, first, last, has_failures);

CREATE TABLE executors (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL, -- ExecutorKind
    source TEXT NOT NULL, -- SourceRow
    agent TEXT NOT NULL,
    host TEXT NOT NULL,
    address TEXT NOT NULL,
    attributes TEXT NOT NULL -- BTreeMap<String, String>
) STRICT;

CREATE TABLE leases (
    id INTEGER PRIMARY KEY,
    executor INTEGER NOT NULL,
    request TEXT NOT NULL, -- RequestRow
    gpus TEXT NOT NULL DEFAULT '[]' -- a list of names
) STRICT;

-- Which leases have the members of one block; see assignments.rs. A block of which they have none has no row.
CREATE TABLE assignments (
    job INTEGER,
    block INTEGER,
    ranges BLOB NOT NULL, -- BlockRow, as Protocol Buffers
    PRIMARY KEY (job, block)
) STRICT, WITHOUT ROWID;

CREATE TABLE queues (
    name TEXT PRIMARY KEY, cap INTEGER, paused INTEGER NOT NULL, backlog INTEGER, weight REAL NOT NULL DEFAULT 1
) STRICT, WITHOUT ROWID;

-- The tokens that `anagrammer token` has made. `role` is a Role, and `hash` the BLAKE3 hash of the token.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY, role TEXT NOT NULL, hash BLOB NOT NULL, created INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Host names and agents' ids.
CREATE TABLE drained_hosts (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- What changes as a schedule ticks. Its bulk is in schedule_submissions.
CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT UNIQUE,
    -- Tells a repeated submission from another under the same key.
    fingerprint TEXT NOT NULL,
    name TEXT NOT NULL,
    owner TEXT NOT NULL,
    timing TEXT NOT NULL, -- Timing
    paused INTEGER NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    advanced INTEGER NOT NULL,
    -- The first tick that has not been dealt with. NULL once there is none.
    next INTEGER,
    -- The jobs of its last firing.
    first_job INTEGER,
    last_job INTEGER
) STRICT;
CREATE INDEX schedules_by_next ON schedules (next) WHERE NOT paused;
CREATE INDEX schedules_by_advance ON schedules (advanced) WHERE NOT paused;

-- What a schedule submits, until it is done.
CREATE TABLE schedule_submissions (
    schedule INTEGER PRIMARY KEY,
    -- Whether its jobs were `here` by default.
    was_here INTEGER NOT NULL,
    is_own_account INTEGER NOT NULL,
    submission BLOB NOT NULL -- Submission
) STRICT;

-- The uploaded contents that those submissions name.
CREATE TABLE schedule_blobs (schedule INTEGER, blob TEXT, PRIMARY KEY (schedule, blob)) STRICT, WITHOUT ROWID;
CREATE INDEX schedule_blobs_by_blob ON schedule_blobs (blob);
CREATE TRIGGER schedule_blob_removed AFTER DELETE ON schedule_blobs BEGIN
    INSERT INTO pins VALUES (old.blob, 0) ON CONFLICT DO NOTHING;
END;

-- Each schedule's latest ticks.
CREATE TABLE ticks (
    id INTEGER PRIMARY KEY,
    schedule INTEGER NOT NULL,
    due INTEGER NOT NULL,
    outcome TEXT NOT NULL, -- TickOutcome
    reason TEXT,
    first_job INTEGER,
    last_job INTEGER
) STRICT;
CREATE INDEX ticks_by_schedule ON ticks (schedule);

-- One row for each ending of a job whose hooks have yet to be called.
CREATE TABLE notifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    state TEXT NOT NULL, -- State
    ended INTEGER NOT NULL
) STRICT;
CREATE INDEX notifications_by_job ON notifications (job);

-- Jobs that are gone, but for rows that are removed a slice at a time.
CREATE TABLE pruned (job INTEGER PRIMARY KEY) STRICT;
