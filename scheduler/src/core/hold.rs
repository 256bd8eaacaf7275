//! Keeps later jobs from starving the one whose turn it is.
//!
//! When that job cannot start, one agent that it would fit is held for it. There, the leases of other ready queues end
//! as they fall idle, and offers go to nobody else.

use std::time::Duration;

use anagrammer_proto::lease::LeaseId;

use super::tables::ReadyQueueId;
use super::{AgentId, Core, ResourceRequest};

/// If an agent that we have left still has no room after this long, someone else has taken it.
const CLEARING_TIMEOUT: Duration = Duration::from_secs(3);

/// An agent that is being cleared for a ready queue.
#[derive(Clone, PartialEq)]
pub(super) struct Hold {
    ready_queue: ReadyQueueId,
    agent: AgentId,
}

impl Core {
    /// Holds an agent for the ready queue: the same as in the last round, if that still makes sense.
    pub(super) fn make_room(&mut self, ready_queue: ReadyQueueId, former: Option<Hold>) {
        let kept = former.filter(|hold| hold.ready_queue == ready_queue && self.is_worth_holding(&hold.agent));
        let Some(agent) = kept.map(|hold| hold.agent).or_else(|| self.agent_to_clear(ready_queue)) else { return };
        let leases = self.leases.on_agent(&agent);
        self.demand.hold = Some(Hold { ready_queue, agent });
        let idle = leases.filter(|id| self.leases[*id].assigned == 0 && self.is_in_the_way(*id));
        self.end_leases(Vec::from_iter(idle));
    }

    fn is_worth_holding(&mut self, id: &AgentId) -> bool {
        let Some(agent) = self.agents.get(id) else { return false };
        let is_taken =
            self.leases.on_agent(id).next().is_none() && agent.last_lease_ended + CLEARING_TIMEOUT <= self.now;
        if is_taken {
            self.agents.shrink_to_free(id);
            self.sizes.review_all();
        }
        !is_taken && !self.agents.is_suspended(id) && !self.is_drained(id)
    }

    fn agent_to_clear(&self, ready_queue: ReadyQueueId) -> Option<AgentId> {
        let request = &self.ready_queues[ready_queue].request;
        let rivals = self.leases.pools().filter(|(other, _)| self.yields_to(*other, ready_queue));
        let mut agents = rivals.flat_map(|(_, pool)| &pool.all).map(|lease| self.leases[*lease].agent());
        agents.find(|agent| self.would_fit_once_cleared(request, agent)).cloned()
    }

    fn would_fit_once_cleared(&self, request: &ResourceRequest, id: &AgentId) -> bool {
        let Some(agent) = self.agents.get(id) else { return false };
        // No amount of waiting frees what the members of services have.
        let busy = self.leases.on_agent(id).map(|lease| &self.leases[lease]).filter(|lease| lease.assigned > 0);
        let requests = busy.map(|lease| &self.ready_queues[lease.ready_queue()].request);
        let services = requests.filter(|request| request.is_service).map(|request| request.resources);
        request.suits(id, &agent.info)
            && !self.agents.is_suspended(id)
            && !self.is_drained(id)
            && !request.resources.fits_in(agent.free)
            && request.resources.fits_in(agent.capacity - services.sum())
    }

    /// Whether a ready queue's leases must make room for `first`. Two kinds of executor that feed each other take turns
    /// at the head all the time, so a queue yields to one of another kind only if that has no lease.
    fn yields_to(&self, ready_queue: ReadyQueueId, first: ReadyQueueId) -> bool {
        let request = &self.ready_queues[ready_queue].request;
        let is_same_kind = request.kind == self.ready_queues[first].request.kind;
        ready_queue != first && !request.needs_no_resources() && (is_same_kind || !self.leases.any_serve(first))
    }

    /// The ready queue for which this agent is held, if any.
    fn holder_of(&self, agent: &AgentId) -> Option<ReadyQueueId> {
        self.demand.hold.as_ref().filter(|hold| hold.agent == *agent).map(|hold| hold.ready_queue)
    }

    /// Whether the ready queue `against` must keep off the agent.
    pub(super) fn is_held(&self, agent: &AgentId, against: ReadyQueueId) -> bool {
        self.holder_of(agent).is_some_and(|holder| self.yields_to(against, holder))
    }

    /// Whether every other ready queue that needs resources must keep off the agent.
    pub(super) fn is_held_against_all(&self, agent: &AgentId) -> bool {
        let Some(holder) = self.holder_of(agent) else { return false };
        self.ready_queues.of_other_kinds(self.ready_queues[holder].request.kind).next().is_none()
    }

    /// Whether the lease is on an agent that is held for a ready queue which it must yield to.
    pub(super) fn is_in_the_way(&self, id: LeaseId) -> bool {
        let lease = &self.leases[id];
        self.is_held(lease.agent(), lease.ready_queue())
    }
}
