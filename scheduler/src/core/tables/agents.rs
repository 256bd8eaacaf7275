//! What the offers so far have shown of each agent, and which agents are in trouble.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use rustc_hash::FxHashMap;

use super::tally::Tally;
use crate::core::{AgentId, AgentInfo, Offer, ResourceRequest};

#[derive(Default)]
pub struct Agent {
    pub info: Arc<AgentInfo>,
    /// Its size. Mesos never states that, so there it is the most that the agent has had for us at once.
    pub capacity: Resources,
    /// What we last declined there, and what our leases have freed since.
    pub free: Resources,
    pub last_lease_ended: Time,
    /// Only for showing: its connection has broken since its last offer.
    pub is_away: bool,
    /// If not, it is known only by executors from before a restart, and goes with the last of them.
    has_offered: bool,
    adopted_executors: usize,
}

/// A host on which nothing has run since its last fault.
#[derive(Default)]
struct SickHost {
    suspensions: u32,
    is_suspended: bool,
}

/// An executor can outlive its agent's row, so the methods that take an id allow for one that is unknown.
#[derive(Default)]
pub struct Agents {
    by_id: FxHashMap<AgentId, Agent>,
    /// The agents' capacities, in thousandths. Even large clusters have few sizes.
    sizes: Tally<[u64; 3]>,
    sick: BTreeMap<AgentId, SickHost>,
}

impl Agents {
    pub fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.by_id.iter()
    }

    /// The only way to add an agent or to change its capacity, so that the index of sizes cannot be missed.
    fn upsert<T>(&mut self, id: &AgentId, change: impl FnOnce(&mut Agent) -> T) -> T {
        let agent = self.by_id.entry(id.clone()).or_insert_with(|| {
            self.sizes.add(Resources::NONE.thousandths());
            Agent::default()
        });
        let former = agent.capacity;
        let result = change(agent);
        self.sizes.add(agent.capacity.thousandths());
        self.sizes.remove(former.thousandths());
        result
    }

    fn remove(&mut self, id: &AgentId) {
        if let Some(agent) = self.by_id.remove(id) {
            self.sizes.remove(agent.capacity.thousandths());
        }
    }

    /// `in_use` is what our leases hold there. Says whether the agent may now fit a job that it did not.
    pub fn observe(&mut self, offer: &Offer, in_use: Resources) -> bool {
        self.upsert(&offer.agent, |agent| {
            let capacity = offer.agent_info.size.unwrap_or(agent.capacity.max(offer.resources + in_use));
            let has_changed = !agent.has_offered || capacity != agent.capacity || agent.info != offer.agent_info;
            agent.capacity = capacity;
            agent.info = offer.agent_info.clone();
            agent.has_offered = true;
            agent.is_away = false;
            has_changed
        })
    }

    /// An agent that our leases fill makes no offer, so after a restart they are all that we know of it.
    pub fn adopt(&mut self, id: &AgentId, info: &Arc<AgentInfo>, leased: Resources) {
        self.upsert(id, |agent| {
            agent.capacity += leased;
            agent.info = info.clone();
            agent.adopted_executors += 1;
        });
    }

    /// Another framework has taken the rest of the agent, so what is free is all that it has for us.
    pub fn shrink_to_free(&mut self, id: &AgentId) {
        self.upsert(id, |agent| agent.capacity = agent.capacity.min(agent.free));
    }

    pub fn note_declined(&mut self, id: &AgentId, resources: Resources) {
        if let Some(agent) = self.by_id.get_mut(id) {
            agent.free = resources;
        }
    }

    pub fn note_lease_ended(&mut self, id: &AgentId, resources: Resources, now: Time) {
        if let Some(agent) = self.by_id.get_mut(id) {
            agent.free += resources;
            agent.last_lease_ended = now;
        }
    }

    pub fn note_executor_ended(&mut self, id: &AgentId) {
        let Some(agent) = self.by_id.get_mut(id).filter(|agent| !agent.has_offered) else { return };
        agent.adopted_executors = agent.adopted_executors.saturating_sub(1);
        if agent.adopted_executors == 0 {
            self.remove(id);
        }
    }

    pub fn note_away(&mut self, id: &AgentId) {
        if let Some(agent) = self.by_id.get_mut(id) {
            agent.is_away = true;
        }
    }

    pub fn note_lost(&mut self, id: &AgentId) {
        self.remove(id);
        self.sick.remove(id);
    }

    /// The agents that suit the request and are large enough for it.
    pub fn fitting<'a>(&'a self, request: &'a ResourceRequest) -> impl Iterator<Item = (&'a AgentId, &'a Agent)> {
        self.iter().filter(|(id, agent)| request.resources.fits_in(agent.capacity) && request.suits(id, &agent.info))
    }

    pub fn any_fits(&self, request: &ResourceRequest) -> bool {
        self.sizes_for(request).any(|size| request.resources.fits_in(size))
    }

    /// The most of each resource that any suitable agent has had, or `None` if none has had anything.
    pub fn most_for(&self, request: &ResourceRequest) -> Option<Resources> {
        self.sizes_for(request).filter(|size| *size != Resources::NONE).reduce(Resources::max)
    }

    fn sizes_for<'a>(&'a self, request: &'a ResourceRequest) -> Box<dyn Iterator<Item = Resources> + 'a> {
        if request.suits_all() {
            return Box::new(self.sizes.values().map(Resources::from_thousandths));
        }
        Box::new(self.iter().filter(|(id, agent)| request.suits(id, &agent.info)).map(|(_, agent)| agent.capacity))
    }

    /// Whether nothing has run there since its last fault.
    pub fn is_sick(&self, id: &AgentId) -> bool {
        self.sick.contains_key(id)
    }

    pub fn is_suspended(&self, id: &AgentId) -> bool {
        self.sick.get(id).is_some_and(|host| host.is_suspended)
    }

    /// Says how often it has been suspended before, or `None` if it is suspended already.
    pub fn suspend(&mut self, id: &AgentId) -> Option<u32> {
        let host = self.sick.entry(id.clone()).or_default();
        if host.is_suspended {
            return None;
        }
        host.is_suspended = true;
        let earlier = host.suspensions;
        host.suspensions = earlier.saturating_add(1);
        Some(earlier)
    }

    /// Says whether it was suspended.
    pub fn resume(&mut self, id: &AgentId) -> bool {
        self.sick.get_mut(id).is_some_and(|host| std::mem::take(&mut host.is_suspended))
    }

    /// Something has run there. Unless it is suspended, it is no longer sick.
    pub fn note_healthy(&mut self, id: &AgentId) {
        if !self.is_suspended(id) {
            self.sick.remove(id);
        }
    }
}
