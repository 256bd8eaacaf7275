//! What follows an attempt: a result, a retry, or another host.
//!
//! Each way in which an attempt can go wrong has a budget of its own, so a host's trouble never costs a job the
//! retries that it asked for.

use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{Member, Outcome};
use serde::{Deserialize, Serialize};

use super::losses::MAX_LOSSES;
use super::members::MemberState;
use super::{Attempt, Core, ExecutorId, Record, Timer, Verdict};

/// Doubling stops here, unless the job's own first wait is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// The wait after a second loss. It doubles with each further one.
const LOSS_BACKOFF: Duration = Duration::from_millis(250);

/// How much of each budget a member has used. These are stored, so their names are part of the format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RetryCounts {
    /// It failed by itself.
    pub failures: u32,
    /// Its executor was lost.
    pub losses: u32,
    /// Its host was in trouble.
    pub host_faults: u32,
    /// It ran on the scheduler's machine when the scheduler crashed.
    pub crashes: u32,
}

pub(super) enum NextAction {
    /// This attempt is the member's result.
    Finish,
    RunAgain,
    RunAfter(Duration),
}

impl Core {
    /// The member must have been released from the executor.
    pub(super) fn finish_attempt(&mut self, executor: ExecutorId, member: Member, verdict: Verdict) {
        let verdict = self.judge_race(member, verdict);
        if let Verdict::Ran(Outcome::Succeeded(_) | Outcome::Failed(_)) = verdict {
            self.note_healthy_run(executor, member.job);
        }
        let next = match &verdict {
            Verdict::Ran(Outcome::Succeeded(_)) => NextAction::Finish,
            Verdict::Ran(Outcome::Unstartable(_)) if self.note_refusal(executor, member.job) => NextAction::RunAgain,
            Verdict::Ran(Outcome::Failed(_)) if self.jobs[&member.job].job.request.is_service => {
                self.after_loss(member)
            }
            Verdict::Ran(Outcome::Failed(_) | Outcome::Unstartable(_)) => self.after_failure(member),
            Verdict::Ran(Outcome::HostFault(_)) => self.after_host_fault(executor, member),
            Verdict::Ran(Outcome::Interrupted(_)) | Verdict::Lost(_) => self.after_loss(member),
        };
        self.record_attempt(executor, member, verdict, next);
    }

    /// Records the attempt, and moves its member on.
    pub(super) fn record_attempt(&mut self, executor: ExecutorId, member: Member, verdict: Verdict, next: NextAction) {
        let Member { job, index } = member;
        let mut retry_at = None;
        let last = matches!(next, NextAction::Finish);
        match next {
            NextAction::Finish => {
                let has_succeeded = matches!(verdict, Verdict::Ran(Outcome::Succeeded(_)));
                let state = if has_succeeded { MemberState::Succeeded } else { MemberState::Failed };
                self.retry_counts.remove(&member);
                self.set_state(job, index..index + 1, state);
            }
            NextAction::RunAfter(wait) if self.jobs[&job].stopped.is_none() => {
                let until = *retry_at.insert(self.now + wait);
                self.timers.insert((until, Timer::Backoff(member)));
                self.set_state(job, index..index + 1, MemberState::Backoff(until));
            }
            NextAction::RunAfter(_) | NextAction::RunAgain => self.enqueue(job, index..index + 1),
        }
        let agent_info = self.executors[&executor].agent_info.clone();
        let retry_counts = self.retry_counts.get(&member).copied().unwrap_or_default();
        self.outbox.record(Record::Attempted(Attempt { member, agent_info, verdict, last, retry_counts, retry_at }));
    }

    /// A race has one winner. Whoever finishes after it counts as stopped.
    fn judge_race(&mut self, member: Member, verdict: Verdict) -> Verdict {
        let open = &self.jobs[&member.job];
        match verdict {
            Verdict::Ran(Outcome::Succeeded(result) | Outcome::Failed(result) | Outcome::Unstartable(result))
                if open.stopped == Some(State::Succeeded) =>
            {
                Verdict::Ran(Outcome::Interrupted(result))
            }
            Verdict::Ran(Outcome::Succeeded(_)) if open.job.race => {
                self.stop(member.job, State::Succeeded);
                verdict
            }
            other => other,
        }
    }

    fn after_failure(&mut self, member: Member) -> NextAction {
        let open = &self.jobs[&member.job];
        let counts = self.retry_counts.entry(member).or_default();
        if counts.failures >= open.job.retries || open.stopped.is_some() {
            return NextAction::Finish;
        }
        let wait = open.job.backoff.saturating_mul(2u32.saturating_pow(counts.failures));
        counts.failures += 1;
        NextAction::RunAfter(wait.min(LONGEST_BACKOFF.max(open.job.backoff)))
    }

    fn after_loss(&mut self, member: Member) -> NextAction {
        let open = &self.jobs[&member.job];
        let counts = self.retry_counts.entry(member).or_default();
        counts.losses = counts.losses.saturating_add(1);
        match counts.losses {
            _ if open.stopped.is_some() => NextAction::RunAgain,
            ..=1 => NextAction::RunAgain,
            MAX_LOSSES.. if !open.job.request.is_service => NextAction::Finish,
            losses => NextAction::RunAfter(LOSS_BACKOFF * (1 << (losses.min(MAX_LOSSES) - 2))),
        }
    }

    pub(super) fn losses_of(&self, member: Member) -> u32 {
        self.retry_counts.get(&member).map_or(0, |counts| counts.losses)
    }
}
