//! Walks all of a job's members, with only the latest attempt of each.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range, RangeInclusive};

use anagrammer_proto::api::{AttemptOutcome, JobView, State};
use anagrammer_proto::job::JobId;
use anagrammer_proto::row::Row;
use anagrammer_proto::time::Time;

use super::attempts::{AttemptLog, LoggedAttempt, blocks};
use super::brief_result::{self, BriefResult};
use super::items::ItemReader;
use super::member_states::{MemberStates, Running};
use super::{Error, Reader};

/// A job at one moment. With this, its members can be read as they were then, a part at a time.
pub struct JobSnapshot {
    /// The job.
    pub job: JobView,
    states: MemberStates,
    /// Attempts from this cursor on came later.
    end: u64,
    is_opaque: bool,
}

/// How far a member has come, and what came of it.
pub struct MemberSummary<'a> {
    /// Its position in the job.
    pub index: u32,
    /// Its item, if it has one.
    pub row: Option<Row<'a>>,
    /// How far it has come.
    pub state: State,
    /// Where it runs, or where its last attempt ran.
    pub host: Option<&'a str>,
    /// For how long it has run, or how long that attempt took.
    pub seconds: Option<f64>,
    /// Its result, if it has succeeded or failed.
    pub result: Option<&'a BriefResult>,
}

/// When and where an attempt ran, and what it used.
pub struct Run<'a> {
    /// Its member's index.
    pub member: u32,
    /// Where it ran.
    pub host: &'a str,
    /// `None` while it runs.
    pub outcome: Option<AttemptOutcome>,
    /// By its host's clock, once it is over.
    pub started: Time,
    /// How long it took, or has taken so far.
    pub seconds: f64,
    /// The cpu time of its processes.
    pub cpu_seconds: Option<f64>,
    /// The most memory that they used at once.
    pub peak_mib: Option<f64>,
}

impl Reader {
    /// The job as it is now.
    pub fn job_snapshot(&self, id: JobId) -> Result<JobSnapshot, Error> {
        let job = self.job(id)?;
        let states = MemberStates::read(&self.db, &job)?;
        Ok(JobSnapshot { job, states, end: AttemptLog::of(&self.db, id).end()?, is_opaque: self.is_opaque(id)? })
    }

    /// Visits these members in order.
    pub fn each_summary(
        &self,
        snapshot: &JobSnapshot,
        members: Range<u32>,
        mut visit: impl FnMut(MemberSummary) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let JobSnapshot { job, states, .. } = snapshot;
        // A retry takes back failures, so they could no longer be shown as they were.
        if job.state.is_over() && self.job(job.id)?.ended != job.ended {
            return Err(Error::Conflict(format!("job {} was retried while it was being read", job.id)));
        }
        let mut items = ItemReader::new(&self.db, job.id)?;
        for block in blocks(members) {
            let attempts = self.attempts(snapshot, block.clone())?;
            let mut attempts = attempts.iter().peekable();
            for index in block {
                let latest = std::iter::from_fn(|| attempts.next_if(|attempt| attempt.row.member == index)).last();
                let state = states.of(index, latest);
                let item = items.get(index)?;
                let row = item.as_deref().map(|item| Row::new(item, &job.definition.params));
                let mut summary = MemberSummary { index, row, state, host: None, seconds: None, result: None };
                let running = states.running(&self.db, index)?;
                if let Some(running) = &running {
                    summary.host = Some(&running.host);
                    summary.seconds = running.seconds;
                } else if let Some(attempt) = latest.filter(|last| state.is_over() && !last.is_superseded) {
                    let result = &attempt.row.result;
                    summary.host = Some(&attempt.row.host);
                    summary.seconds = result.seconds();
                    summary.result = attempt.is_result().then_some(result);
                }
                if visit(summary)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Visits the index and the result of each of these members whose result has a value.
    pub fn each_value(
        &self,
        snapshot: &JobSnapshot,
        members: Range<u32>,
        mut visit: impl FnMut(u32, &BriefResult) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let log = AttemptLog::of(&self.db, snapshot.job.id);
        for block in blocks(members) {
            for attempt in &log.of_members_as(block, |list| brief_result::parse_for_values(list, snapshot.is_opaque))? {
                if attempt.cursor < snapshot.end && attempt.is_result() && !attempt.row.result.value.is_empty() {
                    visit(attempt.row.member, &attempt.row.result)?;
                }
            }
        }
        Ok(())
    }

    /// Visits each attempt of these members that has run, those that run now included.
    pub fn each_run(
        &self,
        snapshot: &JobSnapshot,
        members: Range<u32>,
        mut visit: impl FnMut(Run),
    ) -> Result<(), Error> {
        let JobSnapshot { job, states, .. } = snapshot;
        let log = AttemptLog::of(&self.db, job.id);
        let first_attempted = log.next_block(members.start)?.map_or(members.end, |block| *block.start());
        for block in blocks(first_attempted..members.end) {
            for LoggedAttempt { row, .. } in self.attempts(snapshot, block)?.iter().filter(|one| !one.row.reused) {
                let figures = row.result.figures();
                let Some(seconds) = figures.seconds() else { continue };
                visit(Run {
                    member: row.member,
                    host: &row.host,
                    outcome: Some(row.outcome),
                    started: figures.started,
                    seconds,
                    cpu_seconds: figures.cpu_seconds(),
                    peak_mib: figures.peak_mib(),
                });
            }
        }
        for member in states.running_from(members.start).take_while(|index| *index < members.end) {
            let Some(Running { host, seconds: Some(seconds) }) = states.running(&self.db, member)? else { continue };
            let started = Time(states.now.0.saturating_sub((seconds * 1e6) as u64));
            visit(Run { member, host: &host, outcome: None, started, seconds, cpu_seconds: None, peak_mib: None });
        }
        Ok(())
    }

    /// The members that a user means by these texts, as far as they can be retried. Each text must mean at least one.
    pub fn members_to_retry(&self, id: JobId, texts: &[String]) -> Result<BTreeSet<u32>, Error> {
        let snapshot = self.job_snapshot(id)?;
        let mut members = BTreeSet::new();
        let mut unused = BTreeSet::from_iter(texts);
        self.each_summary(&snapshot, 0..snapshot.job.counts.total, |MemberSummary { index, row, state, .. }| {
            if let Some(row) = row.filter(|_| state.is_over() && state != State::Succeeded) {
                for text in texts.iter().filter(|text| row.is_called(text)) {
                    members.insert(index);
                    unused.remove(text);
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        unused.first().map_or(Ok(members), |text| Err(self.why_not_retried(&snapshot, text)?))
    }

    fn why_not_retried(&self, snapshot: &JobSnapshot, text: &str) -> Result<Error, Error> {
        let id = snapshot.job.id;
        let Some(index) = ItemReader::new(&self.db, id)?.find(text, 0, 1)?.pop() else {
            return Ok(Error::Unknown(format!("job {id} has no item \"{text}\"")));
        };
        let why = match snapshot.states.of(index, self.attempts(snapshot, index..=index)?.last()) {
            State::Succeeded => "has succeeded, so it does not run again",
            _ => "is not over, so it cannot be retried",
        };
        Ok(Error::Conflict(format!("the item \"{text}\" of job {id} {why}")))
    }

    /// Those that there were at the snapshot, by member and then oldest first.
    fn attempts(
        &self,
        snapshot: &JobSnapshot,
        members: RangeInclusive<u32>,
    ) -> Result<Vec<LoggedAttempt<BriefResult>>, Error> {
        let log = AttemptLog::of(&self.db, snapshot.job.id);
        let mut attempts = log.of_members_as(members, |list| brief_result::parse(list, snapshot.is_opaque))?;
        attempts.retain(|attempt| attempt.cursor < snapshot.end);
        Ok(attempts)
    }
}
