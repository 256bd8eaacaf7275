//! What the core tells those who start [pilots](crate::pilots): which members wait for room, and which pilots have come.

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::host::PILOT_ATTRIBUTE;
use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;

use super::tables::{Agent, ReadyQueueId};
use super::{AgentId, Core, SHARED_FOLDERS_ATTRIBUTE};

/// Members that would start now if there were another worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    /// The job of the first of them.
    pub job: JobId,
    /// What each asks for.
    pub each: Resources,
    /// How many could start at once, under the limits of their job and their queue.
    pub members: u64,
    /// A worker whose whole time limit is shorter than this is of no use to the first.
    pub lifetime: Duration,
    /// Whether they have constraints. Nobody can tell whether a worker that has yet to come will meet those.
    pub is_constrained: bool,
    /// Whether some host could run it, given room and time.
    pub has_host: bool,
}

/// A pilot that has connected.
#[derive(Clone, Debug, PartialEq)]
pub struct PilotHost {
    /// The value of its [`PILOT_ATTRIBUTE`].
    pub pilot: String,
    /// Its name as an agent.
    pub agent: AgentId,
    /// All that it has, once it has said so.
    pub size: Option<Resources>,
    /// The length of its time limit, if it has one.
    pub lifetime: Option<Duration>,
    /// Whether it has a lease, or owes a result.
    pub is_busy: bool,
    /// Whether it takes no more work, as it is about to go.
    pub is_leaving: bool,
}

impl Core {
    /// One for each ready queue that a new worker would help, in order of job.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::from_iter(self.ready_queues.iter().filter_map(|(id, _)| self.need_of_queue(id)));
        needs.sort_unstable_by_key(|need| need.job);
        needs
    }

    /// The need that members of the job are part of or, if none is, those of one of its children.
    pub fn need_of(&self, job: JobId) -> Option<Need> {
        let own = self.jobs.get(job).filter(|job| job.members.counts().ready > 0);
        let own = own.and_then(|job| self.need_of_queue(job.ready_queue));
        own.or_else(|| self.jobs.children(job).find_map(|child| self.need_of(child)))
    }

    fn need_of_queue(&self, id: ReadyQueueId) -> Option<Need> {
        let queue = &self.ready_queues[id];
        let request = &queue.request;
        let head = queue.members.head()?;
        let named = self.ready_queues.named_queue_of(id);
        let is_held_back = request.is_held || named.rule().paused || self.demand.is_closing;
        let is_constrained = request.constraints.keys().any(|key| key != SHARED_FOLDERS_ATTRIBUTE.0);
        if is_held_back || request.needs_no_resources() {
            return None;
        }
        let room_under = |limit: Option<u32>, leases: usize| {
            limit.map_or(u64::MAX, |limit| u64::from(limit).saturating_sub(leases as u64))
        };
        let limits = self.jobs.limits(head.job);
        let own_leases = self.counted_leases(head.job).len();
        let has_idle_lease = self.leases.pool(id).is_some_and(|pool| !pool.idle.is_empty());
        let members = (queue.members.len())
            .min(room_under(named.rule().cap, named.leases.len()))
            .min(room_under(limits.max_running, own_leases))
            .min(if limits.delay.is_some() { u64::from(!has_idle_lease) } else { u64::MAX });

        let lifetime = self.durations.least_lifetime(head.member());
        let lives_long_enough = |agent: &Agent| agent.info.lifetime.is_none_or(|own| own.length() >= lifetime);
        let has_host = self.agents.fitting(request).any(|(id, agent)| lives_long_enough(agent) && !self.is_drained(id));
        (members > 0).then_some(Need {
            job: head.job,
            each: request.resources,
            members,
            lifetime,
            is_constrained,
            has_host,
        })
    }

    /// The pilots among the agents, in order of name.
    pub fn pilot_hosts(&self) -> Vec<PilotHost> {
        let busy = self.executors.iter().filter(|(_, executor)| !executor.is_idle());
        let busy = BTreeSet::from_iter(busy.map(|(_, executor)| &executor.agent));
        let view = |(id, agent): (&AgentId, &Agent)| {
            Some(PilotHost {
                pilot: agent.info.attributes.get(PILOT_ATTRIBUTE)?.clone(),
                agent: id.clone(),
                size: agent.info.size,
                lifetime: agent.info.lifetime.map(|lifetime| lifetime.length()),
                is_busy: busy.contains(id),
                is_leaving: self.drains.leaving.contains(id),
            })
        };
        let mut hosts = Vec::from_iter(self.agents.iter().filter_map(view));
        hosts.sort_unstable_by(|a, b| a.agent.cmp(&b.agent));
        hosts
    }

    /// Gives up a job that can get no host. A workload cannot go on without its step, so it goes too.
    pub fn give_up_for_hosts(&mut self, id: JobId, reason: String) {
        let parent = self.jobs.parent(id);
        self.give_up(id, reason.clone());
        parent.into_iter().for_each(|parent| self.give_up(parent, reason.clone()));
    }

    /// Gives the agent no more work, for as long as it is there.
    pub fn retire(&mut self, agent: AgentId) {
        if self.agents.get(&agent).is_some() {
            self.on_agent_leaving(agent);
        }
    }
}
