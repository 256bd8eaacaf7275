//! Writes down the core's records.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use rusqlite::{Connection, Result};

use super::assignments::{Changes, Holder};
use super::attempts::AttemptLog;
use super::items::ItemsRow;
use super::outputs;
use super::rows::{AttemptRow, RequestRow, SourceRow};
use super::sql::{Sql, from_json, to_json, to_name};
use super::{JobSpec, dropped, items, skipped};
use crate::core::{JobChange, Record, Skip};

/// Call this in a transaction.
pub(super) fn write(db: &Connection, records: &[Record]) -> Result<()> {
    let mut journal = Journal { db, now: Time::now(), assignments: Changes::new(db), attempts: BTreeMap::new() };
    for record in records {
        journal.apply(record)?;
    }
    for (job, attempts) in take(&mut journal.attempts) {
        journal.write_attempts(job, attempts)?;
    }
    journal.assignments.write()
}

/// Applies records in order. Attempts and assignments are many, so those are gathered and written in bulk.
struct Journal<'a> {
    db: &'a Connection,
    now: Time,
    assignments: Changes<'a>,
    /// There is an entry, perhaps empty, for each job of which a member was assigned or attempted.
    attempts: BTreeMap<JobId, Vec<AttemptRow>>,
}

impl Journal<'_> {
    fn apply(&mut self, record: &Record) -> Result<()> {
        let db = self.db;
        match record {
            Record::Framework(id) => _ = db.set_meta("framework", id)?,
            Record::Leased { lease, request, gpus, executor, agent, agent_info } => {
                let row = (
                    executor.0,
                    to_name(&request.kind),
                    to_name(&SourceRow::from(agent.source)),
                    &*agent.name,
                    &*agent_info.host,
                    &agent_info.address,
                    to_json(&agent_info.attributes),
                );
                let sql = "INSERT OR IGNORE INTO executors (id, kind, source, agent, host, address, attributes)
                           VALUES (?, ?, ?, ?, ?, ?, ?)";
                db.run(sql, row)?;
                let request = to_json(&RequestRow::from(&**request));
                let row = (lease.0, executor.0, request, to_json(gpus));
                db.run("INSERT INTO leases (id, executor, request, gpus) VALUES (?, ?, ?, ?)", row)?;
                db.set_meta("next_lease", lease.0 + 1)?;
            }
            Record::LeaseEnded(lease) => _ = db.run("DELETE FROM leases WHERE id = ?", [lease.0])?,
            Record::ExecutorEnded(executor) => _ = db.run("DELETE FROM executors WHERE id = ?", [executor.0])?,
            &Record::Assigned { first, count, executor, lease } => {
                let holder = Holder { executor, lease, since: self.now };
                for index in first.index..first.index + count {
                    self.assignments.set(Member::new(first.job, index), Some(holder))?;
                }
                self.attempts.entry(first.job).or_default();
            }
            Record::Requeued(member) => self.assignments.set(*member, None)?,
            Record::Attempted(attempt) => {
                self.assignments.set(attempt.member, None)?;
                let mut row = AttemptRow::from(attempt);
                outputs::record(db, attempt.member.job, &mut row)?;
                self.attempts.entry(attempt.member.job).or_default().push(row);
            }
            Record::DependencyMet { job, after } => {
                db.run("UPDATE dependencies SET met = 1 WHERE job = ? AND after = ?", (job.0, after.0))?;
                // Members that had links to it have read their files before it was done.
                db.run("UPDATE jobs SET inputs_stale = 1 WHERE id = ? AND started IS NOT NULL", [job.0])?;
            }
            Record::DependencyRenewed { job, after } => {
                db.run("UPDATE dependencies SET met = 0 WHERE job = ? AND after = ?", (job.0, after.0))?;
            }
            Record::GaveUp(job, error) => _ = db.run("UPDATE jobs SET error = ? WHERE id = ?", (error, job.0))?,
            Record::Gated { .. } => {}
            Record::Withdrawn { job, members } => dropped::add(db, *job, members)?,
            Record::Skipped(job, skip) => skipped::insert(db, *job, skip)?,
            Record::Unskipped { job, skipped } => self.reopen(*job, &dropped::of_job(db, *job)?, skipped)?,
            Record::Abandoned { job, first } => dropped::add_members_to_come(db, *job, *first)?,
            Record::Stopped(job, state) => {
                db.run("UPDATE jobs SET stopped = ? WHERE id = ?", (to_name(state), job.0))?;
            }
            Record::Reopened(job) => {
                self.reopen(*job, &[], &[])?;
                AttemptLog::of(db, *job).supersede()?;
                db.run("UPDATE jobs SET failed = 0 WHERE id = ?", [job.0])?;
            }
            Record::MembersReopened { job, members, dropped, skipped } => {
                self.reopen(*job, dropped, skipped)?;
                let had_failed = AttemptLog::of(db, *job).supersede_members(members)?;
                db.run("UPDATE jobs SET failed = failed - ? WHERE id = ?", (had_failed, job.0))?;
            }
            Record::Grown(job, items) => {
                db.run("UPDATE specs SET items = ? WHERE job = ?", (to_json(&ItemsRow::from(items)), job.0))?;
                db.run("UPDATE jobs SET total = ? WHERE id = ?", (items.count(), job.0))?;
            }
            Record::Appended { job, first, items } => {
                items::append(db, *job, *first, items)?;
                db.run("UPDATE jobs SET total = ? WHERE id = ?", (first + items.len(), job.0))?;
            }
            Record::Updated(job, change) => update(db, *job, change)?,
            Record::Held { job, is_held } => _ = db.run("UPDATE jobs SET held = ? WHERE id = ?", (is_held, job.0))?,
            Record::Sealed(job) => _ = db.run("UPDATE jobs SET open_ended = 0 WHERE id = ?", [job.0])?,
            Record::Ended(job, state) => {
                let row = (&to_name(state), self.now.0, job.0);
                db.run("UPDATE jobs SET state = ?, ended = ?, held = 0 WHERE id = ?", row)?;
                let sql = "INSERT INTO notifications (state, ended, job)
                           SELECT ?, ?, job FROM specs WHERE job = ? AND hooks IS NOT NULL";
                db.run(sql, row)?;
            }
        }
        Ok(())
    }

    /// Also writes the job's attempts so far, so that they can be superseded.
    fn reopen(&mut self, job: JobId, dropped: &[Range<u32>], skips: &[Skip]) -> Result<()> {
        if let Some(attempts) = self.attempts.remove(&job) {
            self.write_attempts(job, attempts)?;
        }
        let sql = "UPDATE jobs SET state = NULL, ended = NULL, stopped = NULL, error = NULL, inputs_stale = 1
                   WHERE id = ?";
        self.db.run(sql, [job.0])?;
        skipped::replace(self.db, job, skips)?;
        dropped::replace(self.db, job, dropped)
    }

    /// Also counts the results among them, and marks the job as started.
    fn write_attempts(&self, job: JobId, attempts: Vec<AttemptRow>) -> Result<()> {
        let results = attempts.iter().filter(|attempt| attempt.retry.is_none()).count();
        let succeeded = attempts.iter().filter(|attempt| attempt.has_succeeded()).count();
        let reused = attempts.iter().filter(|attempt| attempt.reused).count();
        let sql = "UPDATE jobs SET succeeded = succeeded + ?, failed = failed + ?, reused = reused + ?,
                   started = coalesce(started, ?) WHERE id = ?";
        self.db.run(sql, (succeeded, results - succeeded, reused, self.now.0, job.0))?;
        AttemptLog::of(self.db, job).append(attempts, self.now)
    }
}

fn update(db: &Connection, job: JobId, change: &JobChange) -> Result<()> {
    let spec = db.one("SELECT spec FROM specs WHERE job = ?", [job.0], |row| from_json::<JobSpec>(row, 0))?;
    let Some(mut spec) = spec else { return Ok(()) };
    spec.apply(change);
    db.run("UPDATE specs SET spec = ? WHERE job = ?", (to_json(&spec), job.0))?;
    db.run("UPDATE jobs SET queue = ?, priority = ? WHERE id = ?", (&spec.queue, spec.priority, job.0)).map(drop)
}
