-- Copies the tables of format 3, renamed to old_*, into those of format 4. mod.rs converts specs and assignments.

INSERT INTO meta SELECT * FROM old_meta;
INSERT INTO environments SELECT * FROM old_environments;
INSERT INTO dependencies SELECT * FROM old_dependencies;
INSERT INTO inputs SELECT * FROM old_inputs;
INSERT INTO queues SELECT * FROM old_queues;
INSERT INTO notifications SELECT * FROM old_notifications;
INSERT INTO pruned SELECT * FROM old_pruned;
INSERT INTO items SELECT job, chunk * 1024, list FROM old_items;

INSERT INTO jobs (
    id, key, name, queue, priority, executor, total, succeeded, failed, reused, inputs_stale, stopped, state,
    submitted, started, ended
)
SELECT id, key, name, queue, priority, 'generic', total, succeeded, failed, reused, inputs_stale, stopped, state,
    submitted, started, ended
FROM old_jobs;
-- The id of a pruned job is never given out again.
DELETE FROM sqlite_sequence WHERE name = 'jobs';
UPDATE sqlite_sequence SET name = 'jobs' WHERE name = 'old_jobs';

-- Attempts from before a user's retry come first.
INSERT INTO attempts (job, first, last, has_failures, recorded, list)
SELECT job, member, member, outcome != 'succeeded', recorded, json_array(json_object(
    'member', member,
    'outcome', outcome,
    'host', host,
    'retry', json(iif(standing = 'setback', json_set(retry_counts, '$.at', retry_at), NULL)),
    'result', json(result)
))
FROM old_attempts ORDER BY standing != 'past', job, member, number;
UPDATE jobs SET reopened_after = (
    SELECT max(id) FROM attempts WHERE job = jobs.id AND id <= (SELECT count(*) FROM old_attempts WHERE standing = 'past')
) WHERE id IN (SELECT job FROM old_attempts WHERE standing = 'past');

INSERT INTO executors
SELECT id, kind ->> '$', agent ->> 'source', agent ->> 'name', site ->> 'host', site ->> 'address', site -> 'attributes'
FROM old_executors;

INSERT INTO leases SELECT id, executor, json_object(
    'executor', shape ->> 'kind',
    'resources', json_object(
        'cpus', (shape ->> '$.resources[0]') / 1000.0,
        'mebibytes', (shape ->> '$.resources[1]') / 1000.0,
        'gpus', (shape ->> '$.resources[2]') / 1000.0
    ),
    'queue', shape ->> 'queue',
    'constraints', shape -> 'constraints',
    'image', shape ->> 'image',
    'is_service', json(coalesce(shape -> 'lasting', 'false'))
) FROM old_leases;
