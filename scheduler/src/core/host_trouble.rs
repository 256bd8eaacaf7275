//! Keeps work away from hosts that cannot do it.
//!
//! A host that lacks one job's program is **set aside** for that job. One that is in trouble itself, as with a full
//! disk, is **suspended** for all jobs, for longer each time until something runs there again.

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;

use super::attempts::NextAction;
use super::{AgentId, Core, ExecutorId, ResourceRequest, Timer};

/// A member is given up after this many host faults that count against it.
pub const MAX_HOST_FAULTS: u32 = 8;
/// From this many on, its job also keeps off the host, which may be well enough for other jobs.
const SET_ASIDE_FAULTS: u32 = 2;
const FIRST_SUSPENSION: Duration = Duration::from_secs(1);
const LONGEST_SUSPENSION: Duration = Duration::from_secs(30);
const REVIEW_INTERVAL: Duration = Duration::from_secs(120);
/// After this many reviews, a job that has never started stops waiting for hosts that only seem to have room.
const PATIENT_REVIEWS: u32 = 5;

/// A host on which nothing has run since its last fault.
#[derive(Default)]
pub struct SickHost {
    suspensions: u32,
    pub is_suspended: bool,
}

/// The hosts that have been no good for one job.
#[derive(Default)]
pub struct BadHosts {
    /// A review does not clear these, so a program that no host has runs out of hosts.
    tried: BTreeSet<AgentId>,
    reviews: u32,
    pub review_at: Option<Time>,
}

impl Core {
    pub(super) fn note_healthy_run(&mut self, executor: ExecutorId, job: JobId) {
        if !self.sick_hosts.is_empty() {
            let agent = &self.executors[&executor].agent;
            if self.sick_hosts.get(agent).is_some_and(|host| !host.is_suspended) {
                self.sick_hosts.remove(agent);
            }
        }
        if let Some(refusals) = self.refusals.get_mut(&job) {
            refusals.tried.remove(&self.executors[&executor].agent);
        }
        if let Some(open) = self.jobs.get_mut(&job) {
            open.has_started = true;
        }
    }

    pub(super) fn after_host_fault(&mut self, executor: ExecutorId, member: Member) -> NextAction {
        let agent = self.executors[&executor].agent.clone();
        let was_suspect = self.is_suspect(&agent, member.job);
        self.suspend(&agent);
        let open = &self.jobs[&member.job];
        let has_healthy_host = self.agents.fitting(&open.job.request).any(|(id, _)| !self.is_suspect(id, member.job));
        // A fault on a host that was well may be this member's doing. On a known bad one, it says nothing of it.
        if open.stopped.is_some() || open.job.request.is_service || (was_suspect && has_healthy_host) {
            return NextAction::RunAgain;
        }
        let counts = self.retry_counts.entry(member).or_default();
        counts.host_faults += 1;
        let faults = counts.host_faults;
        if faults >= MAX_HOST_FAULTS {
            return NextAction::Finish;
        }
        if has_healthy_host && faults < SET_ASIDE_FAULTS {
            return NextAction::RunAgain;
        }
        if has_healthy_host {
            self.note_refusal(executor, member.job);
        }
        // However many hosts are sick, the budget must last long enough for one to be mended or to join.
        NextAction::RunAfter(pause_after(faults - 1))
    }

    fn is_suspect(&self, agent: &AgentId, job: JobId) -> bool {
        self.sick_hosts.contains_key(agent) || self.refusals.get(&job).is_some_and(|known| known.tried.contains(agent))
    }

    fn suspend(&mut self, agent: &AgentId) {
        let host = self.sick_hosts.entry(agent.clone()).or_default();
        if host.is_suspended {
            return;
        }
        let pause = pause_after(host.suspensions);
        host.suspensions = host.suspensions.saturating_add(1);
        host.is_suspended = true;
        self.timers.insert((self.now + pause, Timer::Resume(agent.clone())));
        for lease in self.agents.get(agent).map(|agent| agent.leases.clone()).unwrap_or_default() {
            self.end_lease(lease);
        }
    }

    pub(super) fn resume(&mut self, agent: &AgentId) {
        if let Some(host) = self.sick_hosts.get_mut(agent) {
            host.is_suspended = false;
            self.capacity_changed = true;
        }
    }

    pub(super) fn is_suspended(&self, agent: &AgentId) -> bool {
        !self.sick_hosts.is_empty() && self.sick_hosts.get(agent).is_some_and(|host| host.is_suspended)
    }

    /// The executor's agent cannot run this job. Sets it aside, and says whether the job has another to go to.
    pub(super) fn note_refusal(&mut self, executor: ExecutorId, job: JobId) -> bool {
        self.refusals.entry(job).or_default().tried.insert(self.executors[&executor].agent.clone());
        self.set_aside(executor, job)
    }

    /// Keeps the whole job off the executor's agent, provided that it has another to go to. Says whether it has.
    pub(super) fn set_aside(&mut self, executor: ExecutorId, job: JobId) -> bool {
        let executor = &self.executors[&executor];
        let open = &self.jobs[&job];
        let mut request = self.lines[&open.line].request.clone();
        let is_news = request.set_aside.insert(executor.agent.clone(), executor.agent_info.host.clone()).is_none();
        let refusals = self.refusals.entry(job).or_default();
        let has_another = self.agents.fitting(&request).any(|(id, agent)| {
            let may_come_free = refusals.reviews < PATIENT_REVIEWS || !agent.leases.is_empty();
            open.has_started || (may_come_free && !refusals.tried.contains(id))
        });
        if has_another && is_news {
            self.reshape(job, request);
            self.plan_review(job);
        }
        has_another
    }

    /// Each refusal puts the review off, so that on a large cluster every host is tried before any is tried again.
    fn plan_review(&mut self, job: JobId) {
        let at = self.now + REVIEW_INTERVAL;
        if let Some(former) = self.refusals.entry(job).or_default().review_at.replace(at) {
            self.timers.remove(&(former, Timer::Review(job)));
        }
        self.timers.insert((at, Timer::Review(job)));
    }

    /// A host may have been mended, and the others may have left. So a job gets all of them back, unless it is
    /// running elsewhere and has members that could ill afford another loss.
    pub(super) fn review_set_asides(&mut self, job: JobId) {
        let Some(open) = self.jobs.get(&job) else { return };
        let mut counts = self.retry_counts.range(Member::new(job, 0)..=Member::new(job, u32::MAX));
        if open.members.counts().assigned > 0 && counts.any(|(_, counts)| counts.losses > 0) {
            return self.plan_review(job);
        }
        let refusals = self.refusals.entry(job).or_default();
        refusals.review_at = None;
        refusals.reviews = refusals.reviews.saturating_add(1);
        self.reshape(job, open.job.request.clone());
    }

    pub(super) fn forget_refusals(&mut self, job: JobId) {
        if let Some(BadHosts { review_at: Some(at), .. }) = self.refusals.remove(&job) {
            self.timers.remove(&(at, Timer::Review(job)));
        }
    }

    /// Moves the job's ready members to the line of another shape.
    fn reshape(&mut self, id: JobId, request: ResourceRequest) {
        let line = self.join_line(request);
        let Some(open) = self.jobs.get_mut(&id) else { return };
        let former = std::mem::replace(&mut open.line, line);
        let ranges = self.lines.get_mut(&former).map(|line| line.queue.remove_job(open.job.priority, id));
        self.relist(former);
        self.leave_line(former);
        for range in ranges.into_iter().flatten() {
            self.enqueue(id, range);
        }
    }
}

fn pause_after(earlier_pauses: u32) -> Duration {
    FIRST_SUSPENSION.saturating_mul(2u32.saturating_pow(earlier_pauses)).min(LONGEST_SUSPENSION)
}
