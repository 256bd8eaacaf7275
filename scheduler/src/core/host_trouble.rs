//! Keeps work away from hosts that cannot do it.
//!
//! A host that lacks one job's program is **set aside** for that job. One that is in trouble itself, as with a full
//! disk, is **suspended** for all jobs, for longer each time until something runs there again.

use std::time::Duration;

use anagrammer_proto::job::{JobId, Member};
use tracing::info;

use super::attempts::NextAction;
use super::{AgentId, Core, ExecutorId, Timer};

/// A member is given up after this many host faults that count against it.
pub const MAX_HOST_FAULTS: u32 = 8;
/// From this many on, its job also keeps off the host, which may be well enough for other jobs.
const SET_ASIDE_FAULTS: u32 = 2;
const FIRST_SUSPENSION: Duration = Duration::from_secs(1);
const LONGEST_SUSPENSION: Duration = Duration::from_secs(30);
const REVIEW_INTERVAL: Duration = Duration::from_secs(120);
/// After this many reviews, a job that has never started stops waiting for hosts that only seem to have room.
const PATIENT_REVIEWS: u32 = 5;

impl Core {
    pub(super) fn after_host_fault(&mut self, executor: ExecutorId, member: Member) -> NextAction {
        let was_suspect = self.is_suspect(&self.executors[executor].agent, member.job);
        self.suspend_host(executor, member);
        let request = self.request_of(member.job);
        // Those that it has set aside count too, as it will get them back.
        let has_healthy_host =
            self.agents.fitting(&request.without_set_asides()).any(|(id, _)| !self.is_suspect(id, member.job));
        // A fault on a host that was well may be this member's doing. On a known bad one, it says nothing of it.
        if !self.jobs.is_active(member.job) || request.is_service || (was_suspect && has_healthy_host) {
            return NextAction::RunAgain;
        }
        let counts = self.jobs.retry_counts_mut(member);
        counts.host_faults += 1;
        let faults = counts.host_faults;
        if faults >= MAX_HOST_FAULTS {
            return NextAction::GiveUp("its hosts were in trouble too often");
        }
        if has_healthy_host && faults < SET_ASIDE_FAULTS {
            return NextAction::RunAgain;
        }
        if has_healthy_host {
            self.note_bad_host(executor, member.job);
        }
        // However many hosts are sick, the budget must last long enough for one to be mended or to join.
        NextAction::RunAfter(pause_after(faults - 1))
    }

    fn is_suspect(&self, agent: &AgentId, job: JobId) -> bool {
        self.agents.is_sick(agent) || self.has_tried(job, agent)
    }

    fn has_tried(&self, job: JobId, agent: &AgentId) -> bool {
        self.jobs.bad_hosts(job).is_some_and(|bad_hosts| bad_hosts.tried.contains(agent))
    }

    fn suspend_host(&mut self, executor: ExecutorId, member: Member) {
        let executor = &self.executors[executor];
        let Some(earlier_suspensions) = self.agents.suspend(&executor.agent) else { return };
        let pause = pause_after(earlier_suspensions);
        info!(
            host = &*executor.agent_info.host,
            job = member.job.0,
            member = member.index,
            seconds = pause.as_secs(),
            cause = "the member's attempt met a host fault",
            "host suspended"
        );
        self.timers.set(self.now + pause, Timer::Resume(executor.agent.clone()));
        self.end_leases(Vec::from_iter(self.leases.on_agent(&executor.agent)));
    }

    pub(super) fn resume_host(&mut self, id: &AgentId) {
        if self.agents.resume(id) {
            let host = self.agents.get(id).map_or(&id.name, |agent| &agent.info.host);
            info!(host = &**host, "host resumed");
            self.demand.has_capacity_changed = true;
        }
    }

    /// The executor's agent cannot run this job. Sets it aside, and says whether the job has another to go to.
    pub(super) fn note_bad_host(&mut self, executor: ExecutorId, job: JobId) -> bool {
        self.jobs.bad_hosts_mut(job).tried.insert(self.executors[executor].agent.clone());
        self.set_aside(executor, job)
    }

    /// Keeps the whole job off the executor's agent, provided that it has another to go to. Says whether it has.
    pub(super) fn set_aside(&mut self, executor: ExecutorId, job: JobId) -> bool {
        let executor = &self.executors[executor];
        let mut request = self.request_of(job).clone();
        let is_new = request.set_aside.insert(executor.agent.clone(), executor.agent_info.host.clone()).is_none();
        let is_patient = self.jobs.bad_hosts(job).is_none_or(|bad_hosts| bad_hosts.reviews < PATIENT_REVIEWS);
        let has_another = self.agents.fitting(&request).any(|(id, _)| {
            let may_come_free = is_patient || self.leases.on_agent(id).next().is_some();
            self.jobs[job].has_started || (may_come_free && !self.has_tried(job, id))
        });
        if has_another && is_new {
            self.move_job(job, self.jobs[job].priority, &request);
            self.plan_review(job);
        }
        has_another
    }

    /// Each bad host puts the review off, so that on a large cluster every host is tried before any is tried again.
    fn plan_review(&mut self, job: JobId) {
        self.cancel_review(job);
        let at = self.now + REVIEW_INTERVAL;
        self.jobs.bad_hosts_mut(job).review_at = Some(at);
        self.timers.set(at, Timer::Review(job));
    }

    pub(super) fn cancel_review(&mut self, job: JobId) {
        if let Some(at) = self.jobs.bad_hosts(job).and_then(|bad_hosts| bad_hosts.review_at) {
            self.timers.cancel(at, Timer::Review(job));
        }
    }

    /// A host may have been mended, and the others may have left. So a job gets all of them back, unless it is
    /// running elsewhere and has members that could ill afford another loss.
    pub(super) fn review_set_asides(&mut self, job: JobId) {
        self.jobs.bad_hosts_mut(job).review_at = None;
        let is_running = self.jobs[job].members.counts().assigned > 0;
        if is_running && self.jobs.lost_before(job, 0..u32::MAX).next().is_some() {
            return self.plan_review(job);
        }
        let bad_hosts = self.jobs.bad_hosts_mut(job);
        bad_hosts.reviews = bad_hosts.reviews.saturating_add(1);
        self.move_job(job, self.jobs[job].priority, &self.request_of(job).without_set_asides());
    }
}

fn pause_after(earlier_pauses: u32) -> Duration {
    FIRST_SUSPENSION.saturating_mul(2u32.saturating_pow(earlier_pauses)).min(LONGEST_SUSPENSION)
}
