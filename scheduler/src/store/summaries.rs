//! Walks all of a job's members, with only the latest attempt of each.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range, RangeInclusive};

use anagrammer_proto::api::{JobView, State};
use anagrammer_proto::job::JobId;
use anagrammer_proto::row::Row;

use super::attempts::{AttemptLog, LoggedAttempt, block_of};
use super::brief_result::{self, BriefResult};
use super::items::ItemReader;
use super::member_states::MemberStates;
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

/// Cuts a range of members where the log's blocks end.
fn blocks(mut members: Range<u32>) -> impl Iterator<Item = RangeInclusive<u32>> {
    std::iter::from_fn(move || {
        let first = members.next()?;
        let last = (*block_of(first).end()).min(members.end - 1);
        members.start = last + 1;
        Some(first..=last)
    })
}
