//! Keeps new work off the hosts that are drained. What runs there finishes, and what was sent ahead comes back.

use std::collections::BTreeSet;

use super::{AgentId, Core, LOCAL_ATTRIBUTE, ResourceRequest, Waiting};

/// Which hosts are drained.
#[derive(Default)]
pub(super) struct Drains {
    /// By a user. Each is a host name or an agent's id, and holds for agents that come later too.
    names: BTreeSet<String>,
    /// By themselves.
    pub leaving: BTreeSet<AgentId>,
}

impl Core {
    /// Replaces the host names and agents' ids that users have drained.
    pub fn set_drained(&mut self, names: BTreeSet<String>) {
        self.drains.names = names;
        self.demand.has_capacity_changed = true;
        self.end_drained_leases();
    }

    /// See [`Self::set_drained`].
    pub fn drained(&self) -> &BTreeSet<String> {
        &self.drains.names
    }

    /// The id and the host name of each agent that has this as either.
    pub fn agents_named(&self, name: &str) -> Vec<[String; 2]> {
        let names = self.agents.iter().map(|(id, agent)| [id.name.to_string(), agent.info.host.to_string()]);
        names.filter(|names| names.iter().any(|own| own == name)).collect()
    }

    pub(super) fn on_agent_leaving(&mut self, agent: AgentId) {
        self.drains.leaving.insert(agent);
        self.end_drained_leases();
    }

    fn end_drained_leases(&mut self) {
        let drained = self.agents.iter().map(|(id, _)| id).filter(|id| self.is_drained(id));
        self.end_leases(Vec::from_iter(drained.flat_map(|id| self.leases.on_agent(id))));
    }

    pub(super) fn is_drained(&self, id: &AgentId) -> bool {
        let Drains { names, leaving } = &self.drains;
        let has_drained_host = || self.agents.get(id).is_some_and(|agent| names.contains(&*agent.info.host));
        leaving.contains(id) || (!names.is_empty() && (names.contains(&*id.name) || has_drained_host()))
    }

    /// Whether the request must keep off the agent. A workload's driver need not, or draining the scheduler's machine
    /// would stop that workload on every host.
    pub(super) fn is_drained_for(&self, id: &AgentId, request: &ResourceRequest) -> bool {
        let is_driver = || request.needs_no_resources() && request.constraints.contains_key(LOCAL_ATTRIBUTE.0);
        self.is_drained(id) && !is_driver()
    }

    /// The reason for a wait, if every host that the request fits is drained.
    pub(super) fn drain_in_the_way(&self, request: &ResourceRequest) -> Option<Waiting> {
        let (_, first) = self.agents.fitting(request).next()?;
        let are_all_drained = self.agents.fitting(request).all(|(id, _)| self.is_drained_for(id, request));
        are_all_drained.then(|| Waiting::Drained(first.info.host.clone()))
    }
}
