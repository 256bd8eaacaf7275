//! What follows an attempt: a result, a retry, or another host.
//!
//! Each way in which an attempt can go wrong has a budget of its own, so a host's trouble never costs a job the
//! retries that it asked for.

use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{Member, Outcome};
use tracing::info;

use super::{Attempt, Core, ExecutorId, MAX_LOSSES, MemberState, Record, Timer, Verdict};

/// Doubling stops here, unless the job's own first wait is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// The wait after a second loss. It doubles with each further one.
const LOSS_BACKOFF: Duration = Duration::from_millis(250);

/// How much of each budget a member has used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RetryCounts {
    /// How often it failed by itself.
    pub failures: u32,
    /// How often its executor was lost.
    pub losses: u32,
    /// How often its host was in trouble.
    pub host_faults: u32,
    /// How often it was stopped for want of memory.
    pub memory_stops: u32,
    /// What it is to get after the last of those stops.
    pub needs_mebibytes: u64,
}

pub(super) enum NextAction {
    /// This attempt is the member's result.
    Finish,
    /// The same, though the member did not fail by itself: it has used up the budget for this cause.
    GiveUp(&'static str),
    RunAgain,
    RunAfter(Duration),
}

impl Core {
    /// The member must have been taken from the executor.
    pub(super) fn finish_attempt(&mut self, executor: ExecutorId, member: Member, verdict: Verdict) {
        let is_cancelled_driver = || {
            let job = member.job;
            self.request_of(job).needs_no_resources() && !self.jobs.is_active(job) && self.stops_running_members(job)
        };
        let verdict = match verdict {
            // A workload's driver may see that its steps are cancelled before it is stopped itself.
            Verdict::Ran(Outcome::Failed(result)) if is_cancelled_driver() => {
                Verdict::Ran(Outcome::Interrupted(result))
            }
            other => self.judge_race(member, other),
        };
        if let Verdict::Ran(Outcome::Succeeded(_) | Outcome::Failed(_)) = verdict {
            let agent = &self.executors[executor].agent;
            self.agents.note_healthy(agent);
            self.jobs.note_started(member.job, agent);
        }
        let next = match &verdict {
            Verdict::Ran(Outcome::Succeeded(result)) => {
                self.note_peak(member, result);
                NextAction::Finish
            }
            Verdict::Ran(Outcome::Failed(_)) if self.request_of(member.job).is_service => self.after_loss(member),
            Verdict::Ran(Outcome::Failed(_)) => self.after_failure(member),
            Verdict::Ran(Outcome::Unstartable(_)) => {
                let has_another_host = self.note_bad_host(executor, member.job);
                if has_another_host { NextAction::RunAgain } else { self.after_failure(member) }
            }
            Verdict::Ran(Outcome::HostFault(_)) => self.after_host_fault(executor, member),
            Verdict::Ran(Outcome::OutOfMemory(result)) => self.after_eviction(executor, member, result),
            Verdict::Ran(Outcome::Interrupted(_)) | Verdict::Lost(_) => {
                if self.was_cut_off_by_restart(executor, member) {
                    NextAction::RunAgain
                } else {
                    self.after_loss(member)
                }
            }
        };
        self.record_attempt(executor, member, verdict, next);
    }

    /// Records the attempt, and moves its member on.
    pub(super) fn record_attempt(&mut self, executor: ExecutorId, member: Member, verdict: Verdict, next: NextAction) {
        let Member { job, index } = member;
        let agent_info = self.executors[executor].agent_info.clone();
        let last = matches!(next, NextAction::Finish | NextAction::GiveUp(_));
        let has_succeeded = matches!(verdict, Verdict::Ran(Outcome::Succeeded(_)));
        let mut retry_at = None;
        match next {
            NextAction::Finish => self.finish(member, has_succeeded, Some(executor)),
            NextAction::GiveUp(cause) => {
                info!(job = job.0, member = index, host = &*agent_info.host, cause, "member given up");
                self.finish(member, false, None);
            }
            NextAction::RunAfter(wait) if self.jobs.is_active(job) => {
                let until = self.now + wait;
                retry_at = Some(until);
                self.timers.set(until, Timer::Backoff(member));
                self.jobs.set_state(job, index..index + 1, MemberState::Backoff(until));
            }
            NextAction::RunAfter(_) | NextAction::RunAgain => self.enqueue(job, index..index + 1),
        }
        let retry_counts = self.jobs.retry_counts(member);
        let attempt = Attempt { member, agent_info, verdict, last, is_reused: false, retry_counts, retry_at };
        self.outbox.record(Record::Attempted(attempt));
        if last {
            self.halt_if_due(job, has_succeeded);
        }
    }

    /// Gives the member its result. `executor` has its outputs.
    pub(super) fn finish(&mut self, member: Member, has_succeeded: bool, executor: Option<ExecutorId>) {
        self.jobs.finish(member, has_succeeded);
        self.note_outcomes(member.job, member.index..member.index + 1, executor);
    }

    /// A race has one winner. Whoever finishes after it counts as stopped.
    fn judge_race(&mut self, member: Member, verdict: Verdict) -> Verdict {
        let job = &self.jobs[member.job];
        match verdict {
            Verdict::Ran(Outcome::Succeeded(result) | Outcome::Failed(result) | Outcome::Unstartable(result))
                if job.is_race && job.stopped == Some(State::Succeeded) =>
            {
                Verdict::Ran(Outcome::Interrupted(result))
            }
            Verdict::Ran(Outcome::Succeeded(_)) if job.is_race => {
                self.stop(member.job, State::Succeeded);
                verdict
            }
            other => other,
        }
    }

    fn after_failure(&mut self, member: Member) -> NextAction {
        let job = &self.jobs[member.job];
        let failures = self.jobs.retry_counts(member).failures;
        if failures >= job.retries || job.stopped.is_some() {
            return NextAction::Finish;
        }
        let doubled = job.backoff.saturating_mul(2u32.saturating_pow(failures));
        let wait = doubled.min(LONGEST_BACKOFF.max(job.backoff));
        self.jobs.retry_counts_mut(member).failures += 1;
        NextAction::RunAfter(wait)
    }

    fn after_loss(&mut self, member: Member) -> NextAction {
        let counts = self.jobs.retry_counts_mut(member);
        counts.losses = counts.losses.saturating_add(1);
        let losses = counts.losses;
        if losses == 1 || !self.jobs.is_active(member.job) {
            NextAction::RunAgain
        } else if losses >= MAX_LOSSES && !self.request_of(member.job).is_service {
            NextAction::GiveUp("its executor was lost too often")
        } else {
            let doublings = losses.min(MAX_LOSSES) - 2;
            NextAction::RunAfter(LOSS_BACKOFF * 2u32.pow(doublings))
        }
    }
}
