//! What members really use of their hosts' memory, as their executors report it.
//!
//! What they use beyond their requests is not offered to others, and a host that is full starts nothing. Each executor
//! stops its own members, so it is told what the others on its host use.

use std::collections::BTreeMap;

use anagrammer_proto::lease::Order;
use anagrammer_proto::memory::MemoryUse;
use anagrammer_proto::resources::Resources;
use rustc_hash::FxHashMap;

use super::{AgentId, Core, ExecutorId, Offer};

/// The last report of each executor whose members use anything, by its agent.
#[derive(Default)]
pub(super) struct Pressure(FxHashMap<AgentId, BTreeMap<ExecutorId, MemoryUse>>);

impl Pressure {
    fn executors_on(&self, agent: &AgentId) -> impl Iterator<Item = (&ExecutorId, &MemoryUse)> {
        self.0.get(agent).into_iter().flatten()
    }

    /// The use on an agent, by all of its executors but one, or by all.
    fn sum(&self, agent: &AgentId, except: Option<ExecutorId>) -> MemoryUse {
        let counted = self.executors_on(agent).filter(|(id, _)| Some(**id) != except);
        counted.map(|(_, usage)| *usage).fold(MemoryUse::default(), MemoryUse::merge)
    }

    pub fn on(&self, agent: &AgentId) -> MemoryUse {
        self.sum(agent, None)
    }

    /// Gives the executor's former report.
    fn set(&mut self, agent: &AgentId, executor: ExecutorId, usage: MemoryUse) -> MemoryUse {
        let reports = self.0.entry(agent.clone()).or_default();
        let former = if usage.is_none() { reports.remove(&executor) } else { reports.insert(executor, usage) };
        if reports.is_empty() {
            self.0.remove(agent);
        }
        former.unwrap_or_default()
    }
}

impl Core {
    /// Takes an executor's report. One that is about to be removed uses nothing.
    pub(super) fn on_memory_use(&mut self, executor: ExecutorId, usage: MemoryUse) {
        let agent = self.executors[executor].agent.clone();
        let former = self.pressure.set(&agent, executor, usage);
        if usage.is_full {
            self.end_leases(Vec::from_iter(self.leases.on_agent(&agent)));
        }
        self.demand.has_capacity_changed |= usage.excess < former.excess || (former.is_full && !usage.is_full);
        for (&other, _) in self.pressure.executors_on(&agent) {
            let has_news = if other == executor { former.is_none() } else { usage != former };
            if has_news {
                self.executors.order(other, Order::Neighbours(self.pressure.sum(&agent, Some(other))));
            }
        }
    }

    /// The memory in an offer that is not really free.
    pub(super) fn overused(&self, offer: &Offer) -> Resources {
        let MemoryUse { excess, is_full, .. } = self.pressure.on(&offer.agent);
        Resources::NONE.with_mebibytes(if is_full { offer.resources.mebibytes() } else { excess as f64 })
    }
}
