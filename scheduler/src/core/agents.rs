//! What the offers so far have shown of each agent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use rustc_hash::FxHashMap;

use super::{AgentId, AgentInfo, ExecutorId, Offer, ResourceRequest};

#[derive(Default)]
pub struct Agent {
    pub agent_info: Arc<AgentInfo>,
    /// What we last declined there, and what our leases have freed since.
    pub free: Resources,
    pub leases: BTreeSet<LeaseId>,
    pub last_lease_ended: Time,
    /// The executors that take new leases, by kind and image.
    pub executors: BTreeMap<(ExecutorKind, Option<Arc<str>>), ExecutorId>,
    /// The most that it has had for us at once. Offers never state an agent's size.
    capacity: Resources,
    /// If not, it is known only by executors from before a restart, and goes with the last of them.
    has_offered: bool,
    adopted_executors: usize,
}

impl Agent {
    pub fn capacity(&self) -> Resources {
        self.capacity
    }
}

#[derive(Default)]
pub struct Agents {
    by_id: FxHashMap<AgentId, Agent>,
    /// How many agents have each capacity. Even large clusters have few sizes.
    sizes: FxHashMap<Resources, usize>,
}

impl Agents {
    pub fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &AgentId) -> Option<&mut Agent> {
        self.by_id.get_mut(id)
    }

    /// `in_use` is what our leases hold there. Says whether the agent may now fit a job that it did not.
    pub fn observe(&mut self, offer: &Offer, in_use: Resources) -> bool {
        let agent = self.find_or_add(&offer.agent);
        let capacity = agent.capacity.max(offer.resources + in_use);
        let is_news = capacity != agent.capacity || agent.agent_info != offer.agent_info;
        agent.agent_info = offer.agent_info.clone();
        agent.has_offered = true;
        self.set_capacity(&offer.agent, capacity);
        is_news
    }

    /// An agent that our leases fill makes no offer, so after a restart they are all that we know of it.
    pub fn adopt(&mut self, id: &AgentId, agent_info: &Arc<AgentInfo>, leased: Resources) {
        let agent = self.find_or_add(id);
        let capacity = agent.capacity + leased;
        agent.agent_info = agent_info.clone();
        agent.adopted_executors += 1;
        self.set_capacity(id, capacity);
    }

    pub fn executor_ended(&mut self, id: &AgentId) {
        let Some(agent) = self.by_id.get_mut(id).filter(|agent| !agent.has_offered) else { return };
        agent.adopted_executors = agent.adopted_executors.saturating_sub(1);
        if agent.adopted_executors == 0 {
            self.remove(id);
        }
    }

    fn find_or_add(&mut self, id: &AgentId) -> &mut Agent {
        self.by_id.entry(id.clone()).or_insert_with(|| {
            *self.sizes.entry(Resources::NONE).or_default() += 1;
            Agent::default()
        })
    }

    pub fn set_capacity(&mut self, id: &AgentId, capacity: Resources) {
        let Some(agent) = self.by_id.get_mut(id) else { return };
        let former = std::mem::replace(&mut agent.capacity, capacity);
        *self.sizes.entry(capacity).or_default() += 1;
        self.uncount(former);
    }

    pub fn remove(&mut self, id: &AgentId) {
        if let Some(agent) = self.by_id.remove(id) {
            self.uncount(agent.capacity);
        }
    }

    fn uncount(&mut self, size: Resources) {
        if let std::collections::hash_map::Entry::Occupied(mut count) = self.sizes.entry(size) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.by_id.iter()
    }

    /// The agents that suit the shape and are large enough for it.
    pub fn fitting<'a>(&'a self, request: &'a ResourceRequest) -> impl Iterator<Item = (&'a AgentId, &'a Agent)> {
        self.iter()
            .filter(|(id, agent)| request.resources.fits_in(agent.capacity) && request.suits(id, &agent.agent_info))
    }

    pub fn any_fits(&self, request: &ResourceRequest) -> bool {
        self.sizes_for(request).any(|size| request.resources.fits_in(size))
    }

    /// The most of each resource that any suitable agent has had, or `None` if there is no such agent.
    pub fn most_for(&self, request: &ResourceRequest) -> Option<Resources> {
        self.sizes_for(request).filter(|size| *size != Resources::NONE).reduce(Resources::max)
    }

    fn sizes_for<'a>(&'a self, request: &'a ResourceRequest) -> Box<dyn Iterator<Item = Resources> + 'a> {
        if request.suits_all() {
            return Box::new(self.sizes.keys().copied());
        }
        Box::new(
            self.iter().filter(|(id, agent)| request.suits(id, &agent.agent_info)).map(|(_, agent)| agent.capacity),
        )
    }
}
