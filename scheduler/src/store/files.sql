-- The content store, and members' outputs. A database of format 4 may lack these, so they are not in schema.sql.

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

-- For a file that the server has read from its submitter's disk: when it was last modified there.
ALTER TABLE inputs ADD COLUMN modified INTEGER;
