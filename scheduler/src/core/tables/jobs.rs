//! The open jobs, what each waits for, and what their members have been through.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, Range};
use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Json, Member};
use anagrammer_proto::time::Time;
use anyhow::ensure;
use compact_str::CompactString;

use super::id_map::IdMap;
use super::members::{MemberCounts, Members};
use super::{MemberState, ReadyQueueId};
use crate::core::{AgentId, Awaited, Conflict, Job, Limits, List, RetryCounts};

/// A [`Job`] that is not over. There may be millions, so what few of them have is kept in [`Jobs`], and the resource
/// request is the ready queue's.
pub struct OpenJob {
    pub name: CompactString,
    pub spec: Json,
    pub environment: Option<Json>,
    pub ready_queue: ReadyQueueId,
    pub members: Members,
    pub priority: i32,
    pub retries: u32,
    pub backoff: Duration,
    pub is_race: bool,
    pub is_open_ended: bool,
    pub is_gated: bool,
    pub follows_inputs: bool,
    /// Set if it is open-ended, and yet gets no more members. It is skipped or cancelled, as those would have been.
    pub cut_short: Option<State>,
    /// The state in which it will end, if no more of it is to start.
    pub stopped: Option<State>,
    /// Whether its program has started anywhere, since this scheduler did.
    pub has_started: bool,
}

impl OpenJob {
    pub fn final_state(&self) -> State {
        let counts = self.members.counts();
        // A cancel that came too late to cost anything changes nothing.
        let was_cut_short = counts.dropped > 0 || self.is_open_ended || self.members.len() == 0;
        match self.stopped {
            Some(State::Succeeded) => State::Succeeded,
            Some(state) if was_cut_short => state,
            _ if self.cut_short == Some(State::Cancelled) => State::Cancelled,
            _ if counts.failed > 0 => State::Failed,
            _ if counts.dropped > 0 => State::Cancelled,
            _ if counts.skipped > 0 || self.cut_short.is_some() => State::Skipped,
            _ => State::Succeeded,
        }
    }
}

/// The hosts that could not run one job.
#[derive(Default)]
pub struct BadHosts {
    /// A review does not clear these, so a program that no host has runs out of hosts.
    pub tried: BTreeSet<AgentId>,
    pub reviews: u32,
    pub review_at: Option<Time>,
}

/// The limits of a job that has any, and the times that follow from them.
#[derive(Default)]
pub struct Limited {
    pub limits: Limits,
    pub next_start: Time,
    pub items_deadline: Option<Time>,
}

#[derive(Default)]
pub struct Jobs {
    by_id: IdMap<JobId, OpenJob>,
    last_id: JobId,
    /// From a job to those that wait for it as a whole.
    dependencies: Edges,
    /// Those of these edges for which any outcome will do.
    any_outcome: Edges,
    /// From a job to its children.
    children: Edges,
    /// Only for the unfinished members that have used any of a budget.
    retry_counts: BTreeMap<Member, RetryCounts>,
    bad_hosts: BTreeMap<JobId, BadHosts>,
    limited: BTreeMap<JobId, Limited>,
    /// The open-ended jobs with limits that were added or appended to since the last round. Only a round knows the time.
    newly_fed: Vec<JobId>,
    /// Every job that is over is among these.
    to_check: Vec<JobId>,
}

impl Index<JobId> for Jobs {
    type Output = OpenJob;

    fn index(&self, id: JobId) -> &OpenJob {
        &self.by_id[id]
    }
}

impl Jobs {
    pub fn get(&self, id: JobId) -> Option<&OpenJob> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (JobId, &OpenJob)> {
        self.by_id.iter()
    }

    /// Whether the job is open and has not been stopped.
    pub fn is_active(&self, id: JobId) -> bool {
        self.get(id).is_some_and(|job| job.stopped.is_none())
    }

    /// Whether the job can be given more members.
    pub fn takes_members(&self, id: JobId) -> bool {
        self.is_active(id) && self[id].is_open_ended && self[id].cut_short.is_none()
    }

    pub fn next_id(&self) -> JobId {
        JobId(self.last_id.0 + 1)
    }

    /// Adds a job with all of its members blocked.
    pub fn insert(&mut self, id: JobId, job: Job, ready_queue: ReadyQueueId) {
        self.last_id = self.last_id.max(id);
        if let Some(parent) = job.parent {
            self.children.insert(parent, id);
        }
        if !job.limits.is_empty() {
            self.limited.insert(id, Limited { limits: job.limits, ..Limited::default() });
            self.newly_fed.extend(job.is_open_ended.then_some(id));
        }
        let open = OpenJob {
            name: job.name,
            spec: job.spec,
            environment: job.environment,
            ready_queue,
            members: if job.has_calls { Members::of_calls(&job.items) } else { Members::new(job.items) },
            priority: job.priority,
            retries: job.retries,
            backoff: job.backoff,
            is_race: job.race,
            is_open_ended: job.is_open_ended,
            is_gated: job.is_gated,
            follows_inputs: job.follows_inputs,
            cut_short: None,
            stopped: None,
            has_started: false,
        };
        self.by_id.insert(id, open);
        self.note_if_over(id);
    }

    /// Its dependants and children still name it, as it may be about to be reopened.
    pub fn remove(&mut self, id: JobId) -> OpenJob {
        self.dependencies.remove_all_to(id);
        self.any_outcome.remove_all_to(id);
        self.children.remove_all_to(id);
        self.retry_counts.extract_if(Member::new(id, 0)..=Member::new(id, u32::MAX), |_, _| true).for_each(drop);
        self.bad_hosts.remove(&id);
        self.limited.remove(&id);
        self.by_id.remove(id)
    }

    /// Moves members that are all in one state to another.
    pub fn set_state(&mut self, id: JobId, indexes: Range<u32>, state: MemberState) {
        let members = &mut self.by_id[id].members;
        members.set(indexes, state);
        if members.counts().unfinished() == 0 {
            self.to_check.push(id);
        }
    }

    /// Gives the member its result.
    pub fn finish(&mut self, member: Member, has_succeeded: bool) {
        let state = if has_succeeded { MemberState::Succeeded } else { MemberState::Failed };
        self.retry_counts.remove(&member);
        self.set_state(member.job, member.index..member.index + 1, state);
    }

    pub fn stop(&mut self, id: JobId, state: State) {
        self.by_id[id].stopped = Some(state);
        self.note_if_over(id);
    }

    pub fn seal(&mut self, id: JobId) {
        self.by_id[id].is_open_ended = false;
        self.note_if_over(id);
    }

    pub fn cut_short(&mut self, id: JobId, state: State) {
        self.by_id[id].cut_short = Some(state);
        self.note_if_over(id);
    }

    /// Adds a blocked member for each item, and gives their indexes.
    pub fn append(&mut self, id: JobId, items: &List) -> Result<Range<u32>, Conflict> {
        self.newly_fed.extend(self.limited.contains_key(&id).then_some(id));
        let job = &mut self.by_id[id];
        let first = job.members.len();
        let end = first.checked_add(items.len()).ok_or(Conflict::Full(id))?;
        if job.is_open_ended && job.members.append(items) { Ok(first..end) } else { Err(Conflict::Sealed(id)) }
    }

    /// Adds blocked members, up to `len` in all, and gives their indexes.
    pub fn grow(&mut self, id: JobId, len: u32) -> Result<Range<u32>, Conflict> {
        let members = &mut self.by_id[id].members;
        let first = members.len();
        if members.grow(len) { Ok(first..members.len()) } else { Err(Conflict::HasList(id)) }
    }

    /// Says where its ready members queue from now on.
    pub fn set_place(&mut self, id: JobId, ready_queue: ReadyQueueId, priority: i32) {
        let job = &mut self.by_id[id];
        job.ready_queue = ready_queue;
        job.priority = priority;
    }

    pub fn set_spec(&mut self, id: JobId, spec: Json) {
        self.by_id[id].spec = spec;
    }

    pub fn set_max_running(&mut self, id: JobId, most: Option<u32>) {
        let limited = self.limited.entry(id).or_default();
        limited.limits.max_running = most;
        if limited.limits.is_empty() {
            self.limited.remove(&id);
        }
    }

    /// Notes that the job's program has run on this agent.
    pub fn note_started(&mut self, id: JobId, agent: &AgentId) {
        self.by_id[id].has_started = true;
        if let Some(bad_hosts) = self.bad_hosts.get_mut(&id) {
            bad_hosts.tried.remove(agent);
        }
    }

    /// A job that has nothing left to do. The caller removes it.
    pub fn pop_over(&mut self) -> Option<JobId> {
        while let Some(id) = self.to_check.pop() {
            if self.is_over(id) {
                return Some(id);
            }
        }
        None
    }

    fn is_over(&self, id: JobId) -> bool {
        self.get(id).is_some_and(|job| {
            // A job with no members has none to keep it waiting for its dependencies.
            let may_grow = job.is_open_ended && job.cut_short.is_none();
            let must_wait = may_grow || (job.members.len() == 0 && self.is_blocked(id));
            job.members.counts().unfinished() == 0 && (job.stopped.is_some() || !must_wait)
        })
    }

    fn note_if_over(&mut self, id: JobId) {
        if self.is_over(id) {
            self.to_check.push(id);
        }
    }

    pub fn add_dependency(&mut self, id: JobId, earlier: JobId, awaited: Awaited) {
        self.dependencies.insert(earlier, id);
        if awaited == Awaited::End {
            self.any_outcome.insert(earlier, id);
        }
    }

    /// Gives what was awaited.
    pub fn remove_dependency(&mut self, id: JobId, earlier: JobId) -> Awaited {
        let awaited = self.awaited(id, earlier);
        self.dependencies.remove(earlier, id);
        if awaited == Awaited::End {
            self.any_outcome.remove(earlier, id);
        }
        self.note_if_over(id);
        awaited
    }

    /// What the job awaits of one of its dependencies.
    pub fn awaited(&self, id: JobId, earlier: JobId) -> Awaited {
        if self.any_outcome.forward.contains(&(earlier, id)) { Awaited::End } else { Awaited::Success }
    }

    /// The open jobs that this one waits for as a whole.
    pub fn dependencies(&self, id: JobId) -> impl Iterator<Item = JobId> {
        neighbours(&self.dependencies.backward, id)
    }

    /// Whether there is any such job.
    pub fn is_blocked(&self, id: JobId) -> bool {
        self.dependencies(id).next().is_some()
    }

    /// The open jobs that wait for this one as a whole.
    pub fn dependants(&self, id: JobId) -> impl Iterator<Item = JobId> {
        neighbours(&self.dependencies.forward, id)
    }

    /// The open jobs that have this one as their parent.
    pub fn children(&self, id: JobId) -> impl Iterator<Item = JobId> {
        neighbours(&self.children.forward, id)
    }

    pub fn parent(&self, id: JobId) -> Option<JobId> {
        neighbours(&self.children.backward, id).next()
    }

    pub fn retry_counts(&self, member: Member) -> RetryCounts {
        self.retry_counts.get(&member).copied().unwrap_or_default()
    }

    pub fn retry_counts_mut(&mut self, member: Member) -> &mut RetryCounts {
        self.retry_counts.entry(member).or_default()
    }

    /// Those of these members that have been lost with an executor before.
    pub fn lost_before(&self, id: JobId, indexes: Range<u32>) -> impl Iterator<Item = u32> {
        let counts = self.retry_counts.range(Member::new(id, indexes.start)..Member::new(id, indexes.end));
        counts.filter(|(_, counts)| counts.losses > 0).map(|(member, _)| member.index)
    }

    pub fn bad_hosts(&self, id: JobId) -> Option<&BadHosts> {
        self.bad_hosts.get(&id)
    }

    pub fn bad_hosts_mut(&mut self, id: JobId) -> &mut BadHosts {
        self.bad_hosts.entry(id).or_default()
    }

    pub fn limits(&self, id: JobId) -> Limits {
        self.limited(id).map(|limited| limited.limits).unwrap_or_default()
    }

    pub fn limited(&self, id: JobId) -> Option<&Limited> {
        self.limited.get(&id)
    }

    pub fn limited_mut(&mut self, id: JobId) -> Option<&mut Limited> {
        self.limited.get_mut(&id)
    }

    pub fn take_newly_fed(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.newly_fed)
    }

    pub fn check_invariants(&self) -> anyhow::Result<()> {
        for (id, job) in self.iter() {
            let mut counts = MemberCounts::default();
            for index in 0..job.members.len() {
                *counts.of(job.members.state(index)) += 1;
            }
            ensure!(counts == job.members.counts(), "job {id} is miscounted");
            ensure!(!self.is_over(id) || self.to_check.contains(&id), "job {id} is over, unnoticed");
            ensure!(!job.is_race || counts.succeeded <= 1, "race {id} has two winners");
            if job.stopped.is_some() {
                ensure!(counts.waiting() == 0, "job {id} is stopped, but has members waiting");
            } else if self.is_blocked(id) {
                let unstarted = counts.blocked + counts.dropped + counts.skipped;
                ensure!(unstarted == job.members.len(), "job {id} has not waited for its turn");
            }
        }
        for &(earlier, id) in &self.dependencies.forward {
            ensure!(self.get(earlier).and(self.get(id)).is_some(), "job {id} or its dependency {earlier} has ended");
        }
        for &(parent, child) in &self.children.forward {
            ensure!(self.is_active(parent) || self[child].stopped.is_some(), "job {child} has outlived its parent");
        }
        let retried = self.retry_counts.keys().map(|member| &member.job);
        let mut with_history = retried.chain(self.bad_hosts.keys()).chain(self.limited.keys());
        ensure!(with_history.all(|id| self.get(*id).is_some()), "an ended job has left something behind");
        Ok(())
    }
}

/// Directed edges between jobs, which can be followed either way.
#[derive(Default)]
struct Edges {
    forward: BTreeSet<(JobId, JobId)>,
    backward: BTreeSet<(JobId, JobId)>,
}

impl Edges {
    fn insert(&mut self, from: JobId, to: JobId) {
        self.forward.insert((from, to));
        self.backward.insert((to, from));
    }

    fn remove(&mut self, from: JobId, to: JobId) {
        let existed = self.forward.remove(&(from, to)) && self.backward.remove(&(to, from));
        assert!(existed, "there is no edge from job {from} to job {to}");
    }

    fn remove_all_to(&mut self, to: JobId) {
        for from in Vec::from_iter(neighbours(&self.backward, to)) {
            self.remove(from, to);
        }
    }
}

/// The second of each pair whose first is `id`.
fn neighbours(pairs: &BTreeSet<(JobId, JobId)>, id: JobId) -> impl Iterator<Item = JobId> {
    pairs.range((id, JobId(0))..=(id, JobId(u64::MAX))).map(|(_, other)| *other)
}
