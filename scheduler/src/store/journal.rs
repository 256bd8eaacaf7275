//! Stores the core's records, each round's in one transaction.

use std::collections::BTreeMap;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::time::Time;
use rusqlite::Connection;

use super::{Sql, Store, to_json};
use crate::core::{Attempt, Record, Rule, Verdict};

impl Store {
    pub fn record(&mut self, records: &[Record]) -> rusqlite::Result<()> {
        let (transaction, now) = (self.connection.transaction()?, Time::now());
        let mut results = BTreeMap::<JobId, [u32; 2]>::new();
        for record in records {
            apply(&transaction, record, now)?;
            if let Record::Reopened(job) = record {
                results.entry(*job).and_modify(|[_, failed]| *failed = 0);
            }
            if let Record::Attempted(Attempt { member, verdict, last: true, .. }) = record {
                results.entry(member.job).or_default()
                    [usize::from(!matches!(verdict, Verdict::Ran(Outcome::Succeeded(_))))] += 1;
            }
        }
        for (job, [succeeded, failed]) in results {
            transaction.run(
                "UPDATE jobs SET succeeded = succeeded + ?, failed = failed + ? WHERE id = ?",
                (succeeded, failed, job.0),
            )?;
        }
        transaction.commit()
    }

    pub fn set_rule(&mut self, queue: &str, rule: Rule) -> rusqlite::Result<()> {
        self.connection
            .run("REPLACE INTO queues VALUES (?, ?, ?, ?)", (queue, rule.cap, rule.paused, rule.backlog))
            .map(drop)
    }
}

fn apply(db: &Connection, record: &Record, now: Time) -> rusqlite::Result<usize> {
    match record {
        Record::Framework(id) => db.set_meta("framework", id),
        Record::Leased { lease, request, executor, agent, agent_info } => {
            let row = (executor.0, to_json(&request.kind), to_json(agent), to_json(agent_info));
            db.run("INSERT OR IGNORE INTO executors VALUES (?, ?, ?, ?)", row)?;
            db.run("INSERT INTO leases VALUES (?, ?, ?)", (lease.0, executor.0, to_json(request)))?;
            db.set_meta("next_lease", lease.0 + 1)
        }
        Record::LeaseEnded(lease) => db.run("DELETE FROM leases WHERE id = ?", [lease.0]),
        Record::ExecutorEnded(executor) => db.run("DELETE FROM executors WHERE id = ?", [executor.0]),
        Record::Assigned { first: Member { job, index: first }, count, executor, lease } => {
            let mut insert = db.prepare_cached("INSERT INTO assignments VALUES (?, ?, ?, ?)")?;
            (*first..first + count)
                .try_for_each(|member| insert.execute((job.0, member, executor.0, lease.0)).map(drop))?;
            db.run("UPDATE jobs SET started = ? WHERE id = ? AND started IS NULL", (now.0, job.0))
        }
        Record::Requeued(member) => unassign(db, *member),
        Record::Attempted(attempt) => insert_attempt(db, attempt, now).and_then(|_| unassign(db, attempt.member)),
        Record::DependencyMet { job, after } => {
            db.run("UPDATE dependencies SET met = 1 WHERE job = ? AND after = ?", (job.0, after.0))
        }
        Record::Stopped(job, state) => db.run("UPDATE jobs SET stopped = ? WHERE id = ?", (state.to_string(), job.0)),
        Record::Reopened(job) => {
            db.run("UPDATE attempts SET standing = 'past' WHERE job = ? AND outcome != 'succeeded'", [job.0])?;
            let sql = "UPDATE jobs SET state = NULL, ended = NULL, stopped = NULL, failed = 0, inputs_stale = 1
                       WHERE id = ?";
            db.run(sql, [job.0])
        }
        Record::Grown(job, items) => {
            db.run("UPDATE specs SET items = ? WHERE job = ?", (to_json(items), job.0))?;
            db.run("UPDATE jobs SET total = ? WHERE id = ?", (items.count(), job.0))
        }
        Record::Appended { job, first, items } => {
            for (index, item) in (*first..).zip(items.iter()) {
                let sql = "INSERT INTO items VALUES (?1, ?2, json_array(?3))
                           ON CONFLICT DO UPDATE SET list = json_insert(list, '$[#]', ?3)";
                db.run(sql, (job.0, index / super::ITEMS_PER_CHUNK, item))?;
            }
            db.run("UPDATE jobs SET total = ? WHERE id = ?", (first + items.len(), job.0))
        }
        Record::Sealed(job) => {
            db.run("UPDATE specs SET core = json_set(core, '$.is_open_ended', json('false')) WHERE job = ?", [job.0])
        }
        Record::Ended(job, state) => {
            let row = (state.to_string(), now.0, job.0);
            db.run("UPDATE jobs SET state = ?, ended = ? WHERE id = ?", row.clone())?;
            db.run(
                "INSERT INTO notifications (state, ended, job) SELECT ?, ?, job FROM specs WHERE job = ? AND hooks IS NOT NULL",
                row,
            )
        }
    }
}

fn unassign(db: &Connection, Member { job, index: member }: Member) -> rusqlite::Result<usize> {
    db.run("DELETE FROM assignments WHERE job = ? AND member = ?", (job.0, member))
}

fn insert_attempt(
    db: &Connection,
    Attempt { member, agent_info, verdict, last, retry_counts, retry_at }: &Attempt,
    now: Time,
) -> rusqlite::Result<usize> {
    let (outcome, result) = match verdict {
        Verdict::Ran(Outcome::Succeeded(result)) => ("succeeded", result.clone()),
        Verdict::Ran(Outcome::Failed(result)) => ("failed", result.clone()),
        Verdict::Ran(Outcome::Unstartable(result)) => ("unstartable", result.clone()),
        Verdict::Ran(Outcome::HostFault(result)) => ("host fault", result.clone()),
        Verdict::Ran(Outcome::Interrupted(result)) => ("interrupted", result.clone()),
        Verdict::Lost(cause) => {
            ("lost", Json::of(&CommandResult { error: Some(format!("lost: {cause}")), ..CommandResult::default() }))
        }
    };
    let Member { job, index } = member;
    let standing = if *last { "result" } else { "setback" };
    let retry_counts = (!last).then(|| to_json(retry_counts));
    let retry_at = retry_at.map(|at| at.0);
    db.run(
        "INSERT INTO attempts VALUES
         (?1, ?2, 1 + (SELECT count(*) FROM attempts WHERE job = ?1 AND member = ?2), ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
        (job.0, index, outcome, standing, &*agent_info.host, now.0, result.text(), retry_counts, retry_at),
    )
}
