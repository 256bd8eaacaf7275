//! The limits that a job sets on itself: how many of its members run at once, how soon after each other they start,
//! and when it stops early.
//!
//! Such a job shares neither its ready queue nor its leases. A lease runs one member at a time, so to limit the job's
//! leases is to limit its running members.

use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::halt::{Counted, Halt};
use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::LeaseId;
use serde::{Deserialize, Serialize};

use super::tables::Phase;
use super::{Core, Timer, Waiting};

/// A job's own limits. The default has none. This is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The most members that run at once.
    pub max_running: Option<u32>,
    /// The least time between two starts.
    pub delay: Option<Duration>,
    /// When to start no more members.
    pub halt: Option<Halt>,
    /// An open-ended job that has nothing to run is cancelled once nothing has been appended for this long.
    pub items_timeout: Option<Duration>,
    /// Another job, whose running members count against `max_running` too. The jobs of a pool share their limit so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<JobId>,
}

impl Limits {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        *self == Limits::default()
    }

    /// The job under which the leases of the job `own` are counted, if it has any limits.
    pub(super) fn holder(&self, own: JobId) -> Option<JobId> {
        (!self.is_empty()).then(|| self.shared_with.unwrap_or(own))
    }

    /// Whether the core must decide on each start when it is due. A member that was sent ahead starts unasked.
    pub(super) fn decides_each_start(&self) -> bool {
        self.delay.is_some() || self.halt.is_some()
    }
}

impl Core {
    /// Which of its limits, if any, keeps the job from opening another lease.
    pub(super) fn limit_in_the_way(&self, job: JobId) -> Option<Waiting> {
        if self.is_delayed(job) {
            return Some(Waiting::Delay);
        }
        let most = self.jobs.limits(job).max_running?;
        (self.counted_leases(job).len() >= most as usize).then_some(Waiting::MaxRunning(most))
    }

    /// The leases that count against the job's limit.
    pub(super) fn counted_leases(&self, job: JobId) -> impl ExactSizeIterator<Item = LeaseId> {
        self.ready_queues.leases_of(self.jobs.limits(job).holder(job).unwrap_or(job))
    }

    /// An idle lease that the job cannot use must not keep a place under a limit that it shares.
    pub(super) fn end_leases_of_no_use(&mut self, job: JobId) {
        let own = self.jobs[job].ready_queue;
        let is_of_no_use = |id: &LeaseId| {
            let lease = &self.leases[*id];
            let other = lease.ready_queue();
            lease.assigned == 0 && other != own && self.ready_queues[other].members.head().is_none()
        };
        self.end_leases(Vec::from_iter(self.counted_leases(job).filter(is_of_no_use)));
    }

    /// Ends the job's leases if it has more than it allows.
    pub(super) fn enforce_max_running(&mut self, job: JobId) {
        let leases = Vec::from_iter(self.counted_leases(job));
        if self.jobs.limits(job).max_running.is_some_and(|most| leases.len() > most as usize) {
            self.end_leases(leases);
        }
    }

    /// Whether it is too soon for the job's next start.
    pub(super) fn is_delayed(&self, job: JobId) -> bool {
        // A launch may take longer than the delay, so the delay is counted again from when the lease has begun.
        let is_launching = || self.ready_queues.leases_of(job).any(|id| self.leases[id].phase == Phase::Launching);
        self.jobs
            .limited(job)
            .is_some_and(|job| job.limits.delay.is_some() && (self.now < job.next_start || is_launching()))
    }

    /// Puts off the job's next start by its delay, if it has one.
    pub(super) fn restart_delay(&mut self, job: JobId) {
        if let Some(limited) = self.jobs.limited_mut(job)
            && let Some(delay) = limited.limits.delay
        {
            limited.next_start = self.now + delay;
            self.timers.set(limited.next_start, Timer::Delay);
        }
    }

    /// Stops the job if the result that one of its members has just got is the last that its halt allows.
    pub(super) fn halt_if_due(&mut self, id: JobId, has_succeeded: bool) {
        let Some(halt) = self.jobs.limits(id).halt.filter(|_| self.jobs.is_active(id)) else { return };
        let counts = self.jobs[id].members.counts();
        let counted = match halt.on {
            Counted::Fail if !has_succeeded => counts.failed,
            Counted::Success if has_succeeded => counts.succeeded,
            Counted::Done => counts.failed + counts.succeeded,
            Counted::Fail | Counted::Success => return,
        };
        if counted >= halt.count {
            let has_its_way = halt.on == Counted::Success || counts.failed == 0;
            self.stop(id, if has_its_way { State::Succeeded } else { State::Failed });
        }
    }

    /// Whether the job is stopped, and its running members are to be stopped too.
    pub(super) fn stops_running_members(&self, id: JobId) -> bool {
        match self.jobs.get(id).and_then(|job| job.stopped) {
            None => false,
            Some(State::Succeeded | State::Failed) => self.jobs.limits(id).halt.is_none_or(|halt| halt.stops_running),
            Some(_) => true,
        }
    }

    /// Gives whoever feeds the job its whole timeout again.
    pub(super) fn restart_items_timeout(&mut self, job: JobId) {
        let Some(limited) = self.jobs.limited_mut(job) else { return };
        let Some(timeout) = limited.limits.items_timeout else { return };
        let deadline = self.now + timeout;
        if let Some(former) = limited.items_deadline.replace(deadline) {
            self.timers.cancel(former, Timer::ItemsTimeout(job));
        }
        self.timers.set(deadline, Timer::ItemsTimeout(job));
    }

    pub(super) fn cancel_items_timeout(&mut self, job: JobId) {
        if let Some(deadline) = self.jobs.limited_mut(job).and_then(|limited| limited.items_deadline.take()) {
            self.timers.cancel(deadline, Timer::ItemsTimeout(job));
        }
    }

    /// The members that it was given still run. But its list was never finished, so it must not succeed.
    pub(super) fn on_items_timeout(&mut self, id: JobId) {
        let Some(limited) = self.jobs.limited_mut(id) else { return };
        limited.items_deadline = None;
        let job = &self.jobs[id];
        if job.is_open_ended && job.members.counts().unfinished() > 0 {
            self.restart_items_timeout(id);
        } else if job.is_open_ended {
            self.cancel(id);
        }
    }
}
