//! Adds schedules, moves them on from tick to tick, and removes them.

use std::time::Duration;

use anagrammer_proto::api::{TickOutcome, Timing};
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::time::Time;
use rusqlite::Connection;

use super::sql::{Sql, from_json, to_json, to_name};
use super::{Accepted, Error, Reader, Store};
use crate::schedule::{Advance, CORRECTION, Schedule, next_after_pause};

/// How many of a schedule's ticks are remembered.
pub(super) const TICKS_KEPT: u32 = 100;
/// The most schedules that a server keeps.
const MAX_SCHEDULES: u64 = 100_000;

/// A schedule on its way into the store.
#[derive(Default)]
pub struct NewSchedule {
    /// Submitting the same with this key again adds nothing.
    pub key: Option<String>,
    /// Tells whether one with the same key is the same.
    pub fingerprint: String,
    /// What to show it as.
    pub name: String,
    /// Whose it is.
    pub owner: String,
    /// When it ticks.
    pub timing: Timing,
    /// When it is made.
    pub created: Time,
    /// Its first tick.
    pub first: Time,
    /// What it submits.
    pub jobs: ScheduledJobs,
    /// The uploaded files that those name.
    pub files: Vec<FileEntry>,
}

/// What a schedule submits at each tick.
#[derive(Clone, Default)]
pub struct ScheduledJobs {
    /// A `Submission`, as JSON.
    pub submission: Vec<u8>,
    /// Whether its jobs were `here` by default, when the schedule was made.
    pub was_here: bool,
    /// Whether the server's own user made it, on the server's machine.
    pub is_own_account: bool,
}

impl Store {
    /// Adds all the schedules or none, and gives their numbers.
    pub fn add_schedules(&mut self, schedules: &[NewSchedule]) -> Result<Vec<u64>, Error> {
        let transaction = self.db.unchecked_transaction()?;
        let ids = schedules.iter().map(|new| self.add_schedule(new)).collect::<Result<_, _>>()?;
        if self.db.value("SELECT count(*) FROM schedules", [])? > Some(MAX_SCHEDULES) {
            return Err(Error::Conflict(format!("a server keeps {MAX_SCHEDULES} schedules at most; remove some")));
        }
        transaction.commit()?;
        Ok(ids)
    }

    fn add_schedule(&self, new: &NewSchedule) -> Result<u64, Error> {
        let db = &self.db;
        let sql = "SELECT id, fingerprint = ? FROM schedules WHERE key = ?";
        match db.one(sql, (&new.fingerprint, &new.key), |row| <(u64, bool)>::try_from(row))? {
            Some((id, true)) => return Ok(id),
            Some((id, false)) => {
                return Err(Error::Conflict(format!("the key belongs to schedule s{id}, which is different")));
            }
            None => self.check_uploaded(&new.files)?,
        }
        let sql = "INSERT INTO schedules (key, fingerprint, name, owner, timing, created, advanced, next)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)";
        let timing = to_json(&new.timing);
        db.run(sql, (&new.key, &new.fingerprint, &new.name, &new.owner, timing, new.created.0, new.first.0))?;
        let id = db.last_insert_rowid() as u64;
        let ScheduledJobs { submission, was_here, is_own_account } = &new.jobs;
        db.run("INSERT INTO schedule_submissions VALUES (?, ?, ?, ?)", (id, was_here, is_own_account, submission))?;
        for blob in new.files.iter().filter_map(|file| file.blob.as_ref()) {
            db.run("INSERT OR IGNORE INTO schedule_blobs VALUES (?, ?)", (id, blob))?;
        }
        Ok(id)
    }

    /// Stores advances that submit no jobs. One whose schedule has changed meanwhile is left out.
    pub fn advance_schedules(&mut self, advances: &[Advance]) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        advances.iter().try_for_each(|advance| apply(&db, advance, &[]).map(drop))?;
        db.commit()
    }

    /// Pauses or resumes a schedule.
    pub fn pause_schedule(&mut self, id: u64, is_paused: bool, now: Time) -> Result<(), Error> {
        let sql = "SELECT timing, next, paused FROM schedules WHERE id = ? AND next IS NOT NULL";
        let row = self.db.one(sql, [id], |row| Ok((from_json(row, 0)?, Time(row.get(1)?), row.get(2)?)))?;
        let (timing, next, was_paused) = row.ok_or_else(|| Error::Conflict(format!("schedule s{id} is done")))?;
        let next = if was_paused { next_after_pause(&timing, next, now) } else { next };
        self.db.run("UPDATE schedules SET paused = ?, next = ? WHERE id = ?", (is_paused, next.0, id))?;
        Ok(())
    }

    /// Removes a schedule. The jobs that it has submitted stay.
    pub fn remove_schedule(&mut self, id: u64) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        remove(&db, id)?;
        db.commit()
    }

    /// Removes the schedules that have been done for longer than `keep`.
    pub fn prune_schedules(&mut self, keep: Duration) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        let cutoff = (Time::now() - (Time(0) + keep)).as_micros() as u64;
        let sql = "SELECT id FROM schedules WHERE NOT paused AND next IS NULL AND advanced < ?";
        db.all(sql, [cutoff], |row| row.get(0))?.into_iter().try_for_each(|id| remove(&db, id))?;
        db.commit()
    }

    /// As [`Reader::due_schedules`], for simulations, which have no reader.
    pub fn due_schedules(&self, now: Time) -> rusqlite::Result<Vec<Schedule>> {
        due(&self.db, now)
    }
}

impl Reader {
    /// The schedules that may have something to do at this time.
    pub fn due_schedules(&self, now: Time) -> Result<Vec<Schedule>, Error> {
        Ok(due(&self.db, now)?)
    }

    /// What a schedule submits.
    pub fn scheduled_jobs(&self, id: u64) -> Result<ScheduledJobs, Error> {
        let sql = "SELECT submission, was_here, is_own_account FROM schedule_submissions WHERE schedule = ?";
        let jobs = self.db.one(sql, [id], |row| {
            Ok(ScheduledJobs { submission: row.get(0)?, was_here: row.get(1)?, is_own_account: row.get(2)? })
        })?;
        jobs.ok_or_else(|| Error::Unknown(format!("there is no schedule s{id}")))
    }
}

fn due(db: &Connection, now: Time) -> rusqlite::Result<Vec<Schedule>> {
    let sql = "SELECT id, timing, created, advanced, next,
                   EXISTS (SELECT 1 FROM jobs WHERE jobs.id BETWEEN first_job AND last_job AND state IS NULL)
               FROM schedules WHERE next IS NOT NULL AND id IN (
                   SELECT id FROM schedules WHERE NOT paused AND next <= ?
                   UNION SELECT id FROM schedules WHERE NOT paused AND advanced > ?
               ) ORDER BY next, id";
    db.all(sql, (now.0, (now + CORRECTION).0), |row| {
        Ok(Schedule {
            id: row.get(0)?,
            timing: from_json(row, 1)?,
            created: Time(row.get(2)?),
            advanced: Time(row.get(3)?),
            next: Time(row.get(4)?),
            is_running: row.get(5)?,
        })
    })
}

/// Call this in the transaction that adds the jobs, and undo that if it fails.
pub(super) fn fire(db: &Connection, advance: &Advance, jobs: &[Accepted]) -> Result<(), Error> {
    if !apply(db, advance, jobs)? {
        return Err(Error::Conflict(format!("schedule s{} has changed", advance.schedule)));
    }
    // Where the server can read their files, they get them as they are now.
    for job in jobs {
        db.run("UPDATE jobs SET inputs_stale = 1 WHERE id = ?", [job.id.0])?;
    }
    Ok(())
}

/// Does nothing, and gives false, unless the schedule is still at the tick from which it advances.
fn apply(db: &Connection, advance: &Advance, jobs: &[Accepted]) -> rusqlite::Result<bool> {
    let id = advance.schedule;
    // A batch's ids are consecutive.
    let first_job = jobs.first().map(|job| job.id.0);
    let last_job = jobs.last().map(|job| job.id.0);
    let sql = "UPDATE schedules SET next = ?, advanced = ?, first_job = coalesce(?, first_job), last_job = coalesce(?, last_job)
               WHERE id = ? AND next = ? AND NOT paused";
    if db.run(sql, (advance.next.map(|next| next.0), advance.at.0, first_job, last_job, id, advance.from.0))? == 0 {
        return Ok(false);
    }
    for tick in &advance.ticks {
        let own = |job: Option<u64>| job.filter(|_| tick.outcome == TickOutcome::Fired);
        let sql = "INSERT INTO ticks (schedule, due, outcome, reason, first_job, last_job) VALUES (?, ?, ?, ?, ?, ?)";
        db.run(sql, (id, tick.due.0, to_name(&tick.outcome), &tick.reason, own(first_job), own(last_job)))?;
    }
    let sql = "DELETE FROM ticks WHERE schedule = ?1
               AND id <= (SELECT id FROM ticks WHERE schedule = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)";
    db.run(sql, (id, TICKS_KEPT))?;
    if advance.next.is_none() {
        remove_submission(db, id)?;
    }
    Ok(true)
}

fn remove(db: &Connection, id: u64) -> rusqlite::Result<()> {
    db.run("DELETE FROM schedules WHERE id = ?", [id])?;
    db.run("DELETE FROM ticks WHERE schedule = ?", [id])?;
    remove_submission(db, id)
}

fn remove_submission(db: &Connection, id: u64) -> rusqlite::Result<()> {
    db.run("DELETE FROM schedule_submissions WHERE schedule = ?", [id])?;
    db.run("DELETE FROM schedule_blobs WHERE schedule = ?", [id]).map(drop)
}
