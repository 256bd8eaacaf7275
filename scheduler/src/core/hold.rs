//! Keeps later jobs from starving the one whose turn it is.
//!
//! When that job cannot start, one agent that it would fit is held for it. There, leases of other
//! shapes end as they fall idle, and offers go to nobody else.

use std::time::Duration;

use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;

use super::agents::Agent;
use super::ready_queues::ReadyQueueId;
use super::{AgentId, Core};

/// If an agent that we have left still has no room after this long, someone else has taken it.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq)]
pub struct Hold {
    line: ReadyQueueId,
    agent: AgentId,
}

impl Core {
    pub(super) fn make_room(&mut self, line: ReadyQueueId, former: Option<Hold>) {
        let kept = former.filter(|hold| hold.line == line && self.still_promising(hold));
        self.hold = kept.or_else(|| Some(Hold { line, agent: self.agent_to_clear(line)? }));
        let there = self.hold.iter().filter_map(|hold| self.agents.get(&hold.agent)).flat_map(|agent| &agent.leases);
        for id in there.copied().filter(|id| self.leases[id].held == 0 && self.is_in_the_way(*id)).collect::<Vec<_>>() {
            self.end_lease(id);
        }
    }

    fn still_promising(&mut self, hold: &Hold) -> bool {
        let Some(agent) = self.agents.get(&hold.agent) else { return false };
        let taken = agent.leases.is_empty() && agent.last_lease_ended + PATIENCE <= self.now;
        if taken {
            self.agents.set_capacity(&hold.agent, agent.free.min(agent.capacity()));
        }
        !taken && !self.is_suspended(&hold.agent)
    }

    fn agent_to_clear(&self, line: ReadyQueueId) -> Option<AgentId> {
        let (request, wanted) = (&self.lines[&line].request, self.lines[&line].request.resources);
        let rivals = self
            .leased_lines
            .iter()
            .filter(|other| self.yields_to(**other, line))
            .flat_map(|other| &self.lines[other].leases);
        let mut agents = rivals.map(|id| &self.executors[&self.leases[id].executor].agent);
        agents
            .find(|id| {
                self.agents.get(id).is_some_and(|a| {
                    request.suits(id, &a.agent_info)
                        && !self.is_suspended(id)
                        && wanted.fits_in(a.capacity() - self.held_for_good(a))
                        && !wanted.fits_in(a.free)
                })
            })
            .cloned()
    }

    /// No amount of waiting frees what lasting members have.
    fn held_for_good(&self, agent: &Agent) -> Resources {
        let shapes = agent
            .leases
            .iter()
            .map(|id| &self.leases[id])
            .filter(|lease| lease.held > 0)
            .map(|lease| &self.lines[&lease.line].request);
        shapes.filter(|request| request.is_service).map(|request| request.resources).sum()
    }

    /// Finders and definers take turns at the head all the time, so kinds yield only to a line with no lease.
    fn yields_to(&self, line: ReadyQueueId, first: ReadyQueueId) -> bool {
        let (own, other) = (&self.lines[&line], &self.lines[&first]);
        line != first
            && !own.request.needs_no_resources()
            && (own.request.kind == other.request.kind || other.leases.is_empty())
    }

    pub(super) fn is_held(&self, agent: &AgentId, against: ReadyQueueId) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.agent == *agent && self.yields_to(against, hold.line))
    }

    pub(super) fn is_held_against_all(&self, agent: &AgentId) -> bool {
        let has_one_kind =
            |hold: &Hold| self.lines_of_other_kinds(self.lines[&hold.line].request.kind).next().is_none();
        self.hold.as_ref().is_some_and(|hold| hold.agent == *agent && has_one_kind(hold))
    }

    pub(super) fn is_in_the_way(&self, id: LeaseId) -> bool {
        let lease = &self.leases[&id];
        self.is_held(&self.executors[&lease.executor].agent, lease.line)
    }
}
