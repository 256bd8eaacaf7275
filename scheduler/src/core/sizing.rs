//! Gives a job more memory once one of its members has been stopped for want of it. All amounts are in MiB.
//!
//! From then on the job's request is the largest of three:
//! - what it has asked for;
//! - the **need** of each stopped member that is ready. Those are first in their job, so this lasts until they start;
//! - what its recent members have used, apart from the largest, so that one huge member does not slow the rest.
//!
//! The request is never more than some host can give. The job's stored spec does not change: after a restart, all this
//! is rebuilt from its attempts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use tracing::info;

use super::attempts::NextAction;
use super::{Core, ExecutorId, MemberState, ResourceRequest, Verdict};

/// A member is given up when it is stopped for memory this often.
pub const MAX_MEMORY_STOPS: u32 = 12;
/// From this many stops on, it gets a whole host.
const WHOLE_HOST_STOPS: u32 = 8;
/// How many members' peaks size the rest.
const RECENT_PEAKS: usize = 8;

/// The most memory that one attempt was seen to use.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    /// Its member's index.
    pub index: u32,
    /// How much.
    pub mebibytes: u64,
}

impl Peak {
    /// The peak in an executor's report, if that has one.
    pub fn reported(index: u32, result: &Json) -> Option<Peak> {
        Some(Peak { index, mebibytes: CommandResult::from_report(result).peak_kib?.div_ceil(1024) })
    }
}

/// What has been learned of one job.
struct Sizing {
    asked: f64,
    /// Oldest first, and one for each member.
    peaks: VecDeque<Peak>,
    /// The members that have been stopped, and may have no result yet.
    stopped: BTreeSet<u32>,
}

impl Sizing {
    fn add(&mut self, peak: Peak) {
        self.peaks.retain(|earlier| earlier.index != peak.index);
        if self.peaks.len() == RECENT_PEAKS {
            self.peaks.pop_front();
        }
        self.peaks.push_back(peak);
    }

    /// The second largest peak, or else the only one.
    fn usual_peak(&self) -> u64 {
        let mut peaks = Vec::from_iter(self.peaks.iter().map(|peak| peak.mebibytes));
        peaks.sort_unstable();
        peaks.get(peaks.len().saturating_sub(2)).copied().unwrap_or(0)
    }
}

/// The jobs of which a member has been stopped for memory.
#[derive(Default)]
pub(super) struct Sizes {
    by_job: BTreeMap<JobId, Sizing>,
    /// Those whose request may be out of date.
    to_review: BTreeSet<JobId>,
}

impl Sizes {
    /// Call this when members of the job become ready, or cease to be.
    pub fn review(&mut self, job: JobId) {
        if self.by_job.contains_key(&job) {
            self.to_review.insert(job);
        }
    }

    /// Call this when the agents have changed.
    pub fn review_all(&mut self) {
        self.to_review.extend(self.by_job.keys());
    }

    /// The job's user has changed what it asks for.
    pub fn set_asked(&mut self, job: JobId, mebibytes: f64) {
        self.by_job.entry(job).and_modify(|sizing| sizing.asked = mebibytes);
        self.review(job);
    }

    pub fn remove(&mut self, job: JobId) {
        self.by_job.remove(&job);
    }
}

impl Core {
    /// The memory that the job's members get now, if that is more than it has asked for.
    pub fn grown_memory(&self, job: JobId) -> Option<f64> {
        let asked = self.sizes.by_job.get(&job)?.asked;
        Some(self.request_of(job).resources.mebibytes()).filter(|given| *given > asked)
    }

    /// What has been learned of the job, which is sized from now on.
    fn sizing(&mut self, job: JobId) -> &mut Sizing {
        let asked = self.request_of(job).resources.mebibytes();
        self.sizes.to_review.insert(job);
        self.sizes.by_job.entry(job).or_insert(Sizing { asked, peaks: VecDeque::new(), stopped: BTreeSet::new() })
    }

    /// Takes up what was learned of a job that is being admitted. `stopped` are its members that have a need.
    pub(super) fn restore_sizing(&mut self, job: JobId, peaks: Vec<Peak>, stopped: BTreeSet<u32>) {
        if !peaks.is_empty() {
            let sizing = self.sizing(job);
            sizing.stopped = stopped;
            peaks.into_iter().for_each(|peak| sizing.add(peak));
        }
    }

    /// Learns from a member that has succeeded.
    pub(super) fn note_peak(&mut self, member: Member, result: &Json) {
        if self.sizes.by_job.contains_key(&member.job)
            && let Some(peak) = Peak::reported(member.index, result)
        {
            self.sizing(member.job).add(peak);
        }
    }

    /// For a member that its executor has stopped.
    pub(super) fn after_eviction(&mut self, executor: ExecutorId, member: Member, result: &Json) -> NextAction {
        let seen = Peak::reported(member.index, result).map_or(0, |peak| peak.mebibytes);
        let had = self.jobs.retry_counts(member).needs_mebibytes.max(self.sizing(member.job).asked as u64);
        // It was cut short, so it may need far more than was seen. Large steps get there in few attempts.
        let need = if seen > had { with_margin(seen).max(had.saturating_add(had / 2)) } else { had };
        self.after_memory_stop(executor, member, seen, need)
    }

    /// Records the attempt of a member that was killed with its container, in which it `had` this much. The member must
    /// have been taken from the executor.
    pub(super) fn finish_killed_for_memory(&mut self, executor: ExecutorId, member: Member, had: u64, cause: &str) {
        let has_had_most = self.most_memory_for(member.job).is_some_and(|most| had as f64 >= most.floor());
        let next = if has_had_most {
            NextAction::GiveUp("it needs more memory than any host has")
        } else {
            self.after_memory_stop(executor, member, had * 2, had * 2)
        };
        let no_more = if has_had_most { ", and no host has more" } else { "" };
        let error = Some(format!("it outgrew the {had} MiB requested{no_more}: {cause}"));
        let outcome = Outcome::OutOfMemory(Json::of(&CommandResult { error, ..CommandResult::default() }));
        self.record_attempt(executor, member, Verdict::Ran(outcome), next);
    }

    fn after_memory_stop(&mut self, executor: ExecutorId, member: Member, seen: u64, need: u64) -> NextAction {
        let Member { job, index } = member;
        let host = &*self.executors[executor].agent_info.host;
        info!(job = job.0, member = index, host, needs_mib = need, "member stopped for memory");
        let sizing = self.sizing(job);
        sizing.add(Peak { index, mebibytes: seen });
        sizing.stopped.insert(index);

        let is_service = self.request_of(job).is_service;
        let counts = self.jobs.retry_counts_mut(member);
        counts.memory_stops = counts.memory_stops.saturating_add(1);
        counts.needs_mebibytes = need;
        if counts.memory_stops >= MAX_MEMORY_STOPS && !is_service && self.jobs.is_active(job) {
            return NextAction::GiveUp("it was stopped for memory too often");
        }
        NextAction::RunAgain
    }

    /// Brings the requests of the sized jobs up to date. Says whether any has changed.
    pub(super) fn resize_jobs(&mut self) -> bool {
        let mut has_changed = false;
        while let Some(job) = self.sizes.to_review.pop_first() {
            let Some(mebibytes) = self.size_of(job) else { continue };
            let request = self.request_of(job);
            let resources = request.resources.with_mebibytes(mebibytes);
            if resources != request.resources {
                self.move_job(job, self.jobs[job].priority, &ResourceRequest { resources, ..request.clone() });
                // Idle, they would keep their places under the job's own limit.
                self.end_leases(Vec::from_iter(self.ready_queues.leases_of(job)));
                has_changed = true;
            }
        }
        has_changed
    }

    fn size_of(&mut self, job: JobId) -> Option<f64> {
        let sizing = self.sizes.by_job.get_mut(&job)?;
        let counts = |index: u32| self.jobs.retry_counts(Member::new(job, index));
        sizing.stopped.retain(|index| counts(*index).memory_stops > 0);
        // A service would keep a whole host for ever.
        let is_service = self.ready_queues[self.jobs[job].ready_queue].request.is_service;
        let need = |index: &u32| match counts(*index) {
            counts if counts.memory_stops >= WHOLE_HOST_STOPS && !is_service => f64::INFINITY,
            counts => counts.needs_mebibytes as f64,
        };
        let ready = sizing.stopped.iter().filter(|index| self.jobs[job].members.state(**index) == MemberState::Ready);
        let wanted = ready.map(need).fold(with_margin(sizing.usual_peak()) as f64, f64::max);
        let asked = sizing.asked;
        // While no host fits, nothing starts, and the next that joins brings a review.
        Some(if wanted > asked { wanted.min(self.most_memory_for(job)?).max(asked) } else { asked })
    }

    /// The most that a member of the job could get on any host. No amount of waiting frees what services have.
    fn most_memory_for(&self, job: JobId) -> Option<f64> {
        let request = self.request_of(job);
        let without_memory = ResourceRequest { resources: request.resources.with_mebibytes(0.0), ..request.clone() };
        let most = self.agents.fitting(&without_memory).map(|(id, agent)| {
            let busy = self.leases.on_agent(id).map(|lease| &self.leases[lease]).filter(|lease| lease.assigned > 0);
            let services = busy.filter(|lease| self.ready_queues[lease.ready_queue()].request.is_service);
            let kept: f64 = services.map(|lease| self.resources_of(lease).mebibytes()).sum();
            let overused = if kept > 0.0 { self.pressure.on(id).excess as f64 } else { 0.0 };
            agent.capacity.mebibytes() - kept - overused
        });
        most.reduce(f64::max)
    }
}

/// A tenth more, rounded up to five binary digits, so that jobs do not change queues for each small difference.
fn with_margin(mebibytes: u64) -> u64 {
    let wanted = mebibytes + mebibytes / 10;
    wanted.next_multiple_of((wanted.next_power_of_two() / 32).max(1))
}
