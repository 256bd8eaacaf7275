-- Converts tables of format 3, renamed to old_*, whose rows format 4 changed. mod.rs does specs and assignments.

INSERT INTO items SELECT job, chunk * 1024, list FROM old_items;

INSERT INTO jobs (
    id, key, name, queue, priority, executor, total, succeeded, failed, reused, inputs_stale, stopped, state,
    submitted, started, ended
)
SELECT id, key, name, queue, priority, 'generic', total, succeeded, failed, reused, inputs_stale, stopped, state,
    submitted, started, ended
FROM old_jobs;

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

INSERT INTO leases (id, executor, request) SELECT id, executor, json_object(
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
