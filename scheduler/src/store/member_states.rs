//! Tells the state of each of a job's members, most of which have no row of their own.

use std::collections::BTreeMap;
use std::ops::Range;

use anagrammer_proto::api::{JobView, State};
use anagrammer_proto::time::Time;
use rusqlite::{Connection, Result};

use super::assignments::{self, Holder};
use super::attempts::LoggedAttempt;
use super::sql::Sql;
use super::{dropped, skipped};
use crate::core::{Cause, Skip};

/// All that a member's state depends on, apart from its latest attempt.
pub(super) struct MemberStates {
    /// The state of a member that neither runs nor has a result.
    idle: State,
    running: BTreeMap<u32, Holder>,
    dropped: Vec<Range<u32>>,
    skips: Vec<Skip>,
    /// For a job that was skipped, what its members that are in none of `skips` were skipped for.
    skipped_for: Option<Cause>,
    /// When this was read.
    pub now: Time,
}

/// Where a member runs.
pub(super) struct Running {
    pub host: String,
    /// For how long it has, if that is known.
    pub seconds: Option<f64>,
}

impl MemberStates {
    pub fn read(db: &Connection, job: &JobView) -> Result<MemberStates> {
        let idle = match job.state {
            State::Queued | State::Running if job.winner.is_none() => State::Queued,
            State::Skipped => State::Skipped,
            _ => State::Cancelled,
        };
        let running = assignments::running(db, job.id)?;
        let dropped = if idle == State::Queued { dropped::of_job(db, job.id)? } else { Vec::new() };
        let skips = if job.counts.skipped > 0 { skipped::of_job(db, job.id, u32::MAX)? } else { Vec::new() };
        Ok(MemberStates {
            idle,
            running,
            dropped,
            skips,
            skipped_for: job.skipped_for.map(Cause::Job),
            now: Time::now(),
        })
    }

    /// The state of the member at `index`, whose latest attempt this is.
    pub fn of<R>(&self, index: u32, latest: Option<&LoggedAttempt<R>>) -> State {
        match latest.filter(|attempt| attempt.is_result()) {
            Some(result) if result.row.has_succeeded() => State::Succeeded,
            Some(_) => State::Failed,
            None if self.running.contains_key(&index) => State::Running,
            None if dropped::contains(&self.dropped, index) => State::Cancelled,
            None if self.skip_of(index).is_some() => State::Skipped,
            None => self.idle,
        }
    }

    /// Why a member that was skipped was.
    pub fn cause_of(&self, index: u32) -> Option<Cause> {
        self.skip_of(index).map(|skip| skip.part(index..index + 1).cause).or(self.skipped_for)
    }

    fn skip_of(&self, index: u32) -> Option<&Skip> {
        let next = self.skips.partition_point(|skip| skip.members.end <= index);
        self.skips.get(next).filter(|skip| skip.members.contains(&index))
    }

    /// The indexes of the first `limit` members that were skipped, from `from` on.
    pub fn skipped_from(&self, job: &JobView, from: u32, limit: usize) -> Vec<u32> {
        let total = job.counts.total;
        if job.counts.skipped == total {
            return (from..total).take(limit).collect();
        }
        let runs = self.skips.iter().map(|skip| skip.members.start.max(from)..skip.members.end.min(total));
        runs.flatten().take(limit).collect()
    }

    /// The indexes of the members that run, from `from` on.
    pub fn running_from(&self, from: u32) -> impl Iterator<Item = u32> {
        self.running.range(from..).map(|(index, _)| *index)
    }

    /// `None` unless the member runs.
    pub fn running(&self, db: &Connection, index: u32) -> Result<Option<Running>> {
        let Some(holder) = self.running.get(&index) else { return Ok(None) };
        let host = db.value("SELECT host FROM executors WHERE id = ?", [holder.executor.0])?.unwrap_or_default();
        let seconds = (holder.since != Time::default()).then(|| (self.now - holder.since).as_secs_f64());
        Ok(Some(Running { host, seconds }))
    }
}
