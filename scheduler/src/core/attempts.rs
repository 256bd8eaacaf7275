//! What follows an attempt: a result, a retry, or another host.

use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{Member, Outcome};

use super::losses::MAX_LOSSES;
use super::{Attempt, Core, ExecutorId, Record, Verdict, pop_due};

/// Doubling stops here, unless the job's own first wait is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// The wait after a second loss. It doubles with each further one.
const LOSS_BACKOFF: Duration = Duration::from_millis(250);

const REVIEW_INTERVAL: Duration = Duration::from_secs(120);

enum Sequel {
    Over,
    Again,
    After(Duration),
}

impl Core {
    /// The member must have been released from the executor.
    pub(super) fn conclude(&mut self, executor: ExecutorId, member: Member, verdict: Verdict) {
        let verdict = self.judge_race(member, verdict);
        let sequel = match &verdict {
            Verdict::Ran(Outcome::Succeeded(_)) => Sequel::Over,
            Verdict::Ran(Outcome::Unstartable(_)) if self.set_aside(executor, member) => Sequel::Again,
            Verdict::Ran(Outcome::Failed(_)) if self.jobs[&member.0].job.shape.lasting => self.after_loss(member),
            Verdict::Ran(Outcome::Failed(_) | Outcome::Unstartable(_)) => self.after_failure(member),
            Verdict::Ran(Outcome::Interrupted(_) | Outcome::HostFault(_)) | Verdict::Lost(_) => self.after_loss(member),
        };
        let failed = !matches!(verdict, Verdict::Ran(Outcome::Succeeded(_)));
        let (site, last) = (self.executors[&executor].site.clone(), matches!(sequel, Sequel::Over));
        self.outbox.record(Record::Attempted(Attempt { member, site, verdict, last }));
        match sequel {
            Sequel::Over => {
                self.setbacks.remove(&member);
                self.jobs.entry(member.0).and_modify(|open| open.any_failed |= failed);
                self.count_off(member.0, 1);
            }
            Sequel::Again => self.enqueue(member, 1),
            Sequel::After(wait) => {
                self.delayed.insert((self.now + wait, member));
                self.jobs.entry(member.0).and_modify(|open| open.delayed += 1);
            }
        }
    }

    /// A race has one winner. Whoever finishes after it counts as stopped.
    fn judge_race(&mut self, member: Member, verdict: Verdict) -> Verdict {
        let open = &self.jobs[&member.0];
        match verdict {
            Verdict::Ran(Outcome::Succeeded(result) | Outcome::Failed(result))
                if open.fate == Some(State::Succeeded) =>
            {
                Verdict::Ran(Outcome::Interrupted(result))
            }
            Verdict::Ran(Outcome::Succeeded(_)) if open.job.race => {
                self.stop(member.0, State::Succeeded);
                verdict
            }
            other => other,
        }
    }

    fn after_failure(&mut self, member: Member) -> Sequel {
        let (open, setbacks) = (&self.jobs[&member.0], self.setbacks.entry(member).or_default());
        if setbacks.failures >= open.job.retries || open.fate.is_some() {
            return Sequel::Over;
        }
        let wait = open.job.backoff.saturating_mul(2u32.saturating_pow(setbacks.failures));
        setbacks.failures += 1;
        Sequel::After(wait.min(LONGEST_BACKOFF.max(open.job.backoff)))
    }

    fn after_loss(&mut self, member: Member) -> Sequel {
        let setbacks = self.setbacks.entry(member).or_default();
        setbacks.losses = setbacks.losses.saturating_add(1);
        match setbacks.losses {
            _ if self.jobs[&member.0].fate.is_some() => Sequel::Again,
            ..=1 => Sequel::Again,
            losses @ ..MAX_LOSSES => Sequel::After(LOSS_BACKOFF * (1 << (losses - 2))),
            _ if self.jobs[&member.0].job.shape.lasting => Sequel::After(LOSS_BACKOFF * (1 << (MAX_LOSSES - 2))),
            _ => Sequel::Over,
        }
    }

    /// Keeps the whole job off the executor's agent, provided that it has another to go to.
    pub(super) fn set_aside(&mut self, executor: ExecutorId, member: Member) -> bool {
        let (executor, line) = (&self.executors[&executor], self.jobs[&member.0].line);
        let mut shape = self.lines[&line].shape.clone();
        let is_news = shape.set_aside.insert(executor.agent.clone(), executor.site.host.clone()).is_none();
        let has_another = self.agents.any_fits(&shape);
        if has_another && is_news {
            self.reshape(member.0, shape);
            self.reviews.insert((self.now + REVIEW_INTERVAL, member.0));
        }
        has_another
    }

    /// A host may have been mended, and the others may have left. So a job gets all of them back, unless it is
    /// running elsewhere and has members that could ill afford another loss.
    pub(super) fn review_set_asides(&mut self) {
        while let Some(job) = pop_due(&mut self.reviews, self.now) {
            let has_losses =
                self.setbacks.range(Member(job, 0)..=Member(job, u32::MAX)).any(|(_, setbacks)| setbacks.losses > 0);
            match self.jobs.get(&job) {
                Some(open) if open.entrusted == 0 || !has_losses => self.reshape(job, open.job.shape.clone()),
                Some(_) => _ = self.reviews.insert((self.now + REVIEW_INTERVAL, job)),
                None => {}
            }
        }
    }

    pub(super) fn queue_due_retries(&mut self) {
        while let Some(member) = pop_due(&mut self.delayed, self.now) {
            self.jobs.entry(member.0).and_modify(|open| open.delayed -= 1);
            self.enqueue(member, 1);
        }
    }

    pub(super) fn losses_of(&self, member: Member) -> u8 {
        self.setbacks.get(&member).map_or(0, |setbacks| setbacks.losses)
    }
}
