//! Logs, counts and announces what has been stored.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::api::State;
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Outcome};
use anagrammer_proto::time::Time;
use tokio::sync::broadcast;
use tokio::sync::mpsc::UnboundedSender;
use tracing::info;

use super::pools::Watchers;
use super::reuse::Notice;
use crate::core::{Job, JobChange, Record, Verdict};

/// How far back throughput is kept.
const SECONDS: u64 = 120;
/// How much of a failure's message is logged.
const CAUSE_LETTERS: usize = 200;

/// A commit has changed a job or its members.
#[derive(Clone, Copy)]
pub struct Change {
    /// The job.
    pub job: JobId,
    /// Whether it has ended.
    pub ended: bool,
    /// Whether it may take more members from now on, as it is new and open-ended, or has been retried.
    pub opened: bool,
}

/// Counts since this process started.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Jobs that were added, without repeats.
    pub jobs_submitted: u64,
    /// Attempts that have ended.
    pub attempts: u64,
    /// Members that have their result.
    pub members_finished: u64,
}

pub struct Activity {
    pub totals: Totals,
    /// How many members finished in each second since 1970, for the latest seconds.
    finished_by_second: BTreeMap<u64, u64>,
    /// The open jobs that a user has cancelled. Any other is cancelled because of its parent.
    pub cancelled_by_user: BTreeSet<JobId>,
    /// How the latest member to fail ended, for each open job that has one.
    last_failures: BTreeMap<JobId, Verdict>,
    changes: broadcast::Sender<Change>,
    gates: UnboundedSender<Notice>,
    callers: Watchers,
}

impl Activity {
    pub fn new(changes: broadcast::Sender<Change>, gates: UnboundedSender<Notice>, callers: Watchers) -> Activity {
        Activity {
            totals: Totals::default(),
            finished_by_second: BTreeMap::new(),
            cancelled_by_user: BTreeSet::new(),
            last_failures: BTreeMap::new(),
            changes,
            gates,
            callers,
        }
    }

    pub fn on_submitted(&mut self, id: JobId, job: &Job) {
        let parent = job.parent.map(|parent| parent.0);
        let queue = &*job.request.queue;
        info!(job = id.0, name = job.name.as_str(), queue, members = job.items.count(), parent, "job submitted");
        self.totals.jobs_submitted += 1;
        _ = self.changes.send(Change { job: id, ended: false, opened: job.is_open_ended });
    }

    pub fn on_stored(&mut self, records: &[Record]) {
        self.callers.on_stored(records);
        let mut changes = BTreeMap::new();
        let mut finished = 0;
        for record in records {
            let job = match record {
                Record::Attempted(attempt) => {
                    self.totals.attempts += 1;
                    finished += u64::from(attempt.last);
                    if attempt.last && !matches!(attempt.verdict, Verdict::Ran(Outcome::Succeeded(_))) {
                        self.last_failures.insert(attempt.member.job, attempt.verdict.clone());
                    }
                    attempt.member.job
                }
                Record::Stopped(job, State::Cancelled) => {
                    let by_user = self.cancelled_by_user.contains(job);
                    let cause =
                        if by_user { "a user asked" } else { "its parent is over, or its items stopped coming" };
                    info!(job = job.0, cause, "job cancelled");
                    *job
                }
                Record::Updated(job, change) => {
                    let JobChange { priority, queue, resources, max_running } = change;
                    let resources = resources.map(tracing::field::display);
                    info!(job = job.0, priority, queue = queue.as_deref(), resources, max_running, "job updated");
                    *job
                }
                Record::Held { job, is_held } => {
                    info!(job = job.0, "job {}", if *is_held { "held" } else { "released" });
                    *job
                }
                Record::Reopened(job) => {
                    info!(job = job.0, "job retried");
                    *job
                }
                Record::MembersReopened { job, members, .. } => {
                    info!(job = job.0, members = members.len(), "job retried");
                    *job
                }
                Record::Unskipped { job, .. } => {
                    info!(job = job.0, "job's skipped members brought back");
                    *job
                }
                Record::Gated { job, members } => {
                    _ = self.gates.send(Notice::Gated(*job, members.clone()));
                    continue;
                }
                Record::Ended(job, state) => {
                    _ = self.gates.send(Notice::Ended(*job));
                    self.on_ended(*job, *state);
                    *job
                }
                Record::Assigned { first: member, .. } | Record::Requeued(member) => member.job,
                Record::Stopped(job, _)
                | Record::Skipped(job, _)
                | Record::Grown(job, _)
                | Record::Appended { job, .. }
                | Record::Withdrawn { job, .. }
                | Record::Sealed(job) => *job,
                _ => continue,
            };
            let change = changes.entry(job).or_insert(Change { job, ended: false, opened: false });
            change.ended |= matches!(record, Record::Ended(..));
            change.opened |=
                matches!(record, Record::Reopened(_) | Record::MembersReopened { .. } | Record::Unskipped { .. });
        }
        for change in changes.into_values() {
            _ = self.changes.send(change);
        }
        self.totals.members_finished += finished;
        *self.finished_by_second.entry(this_second()).or_default() += finished;
        if self.finished_by_second.len() as u64 > SECONDS + 1 {
            self.finished_by_second.pop_first();
        }
    }

    fn on_ended(&mut self, job: JobId, state: State) {
        self.cancelled_by_user.remove(&job);
        let failure = self.last_failures.remove(&job);
        let cause = match state {
            State::Failed => failure.map(describe),
            State::Skipped => Some("an earlier job did not succeed".into()),
            _ => None,
        };
        info!(job = job.0, %state, cause, "job ended");
    }

    /// How many members finished in each of the last seconds, oldest first, without the one that is under way.
    pub fn throughput(&self) -> Vec<u64> {
        let now = this_second();
        (now - SECONDS..now).map(|second| self.finished_by_second.get(&second).copied().unwrap_or(0)).collect()
    }
}

/// How a failed attempt ended, in one line and without its output.
fn describe(failure: Verdict) -> String {
    let result = match failure {
        Verdict::Ran(outcome) => CommandResult::from_report(outcome.result()),
        Verdict::Lost(cause) => return format!("lost: {cause}"),
    };
    match &result.error {
        // An exit code comes first, as a kind's own error may quote its spec.
        Some(error) if matches!(result.exit_code, None | Some(0)) => {
            error.chars().take_while(|letter| *letter != '\n').take(CAUSE_LETTERS).collect()
        }
        _ => result.exit_status().unwrap_or("a member failed".into()),
    }
}

fn this_second() -> u64 {
    Time::now().as_secs_f64() as u64
}
