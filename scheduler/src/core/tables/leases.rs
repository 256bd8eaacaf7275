//! The leases, indexed by their agent, and by their ready queue and load.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use anagrammer_proto::lease::LeaseId;
use anyhow::ensure;
use rustc_hash::FxHashMap;

use super::id_map::IdMap;
use super::lease::Load;
use super::{Lease, ReadyQueueId};
use crate::core::AgentId;

/// The leases of one ready queue. The sets follow each one's [`Load`], and spare dispatching a walk over them all.
#[derive(Default)]
pub struct Pool {
    pub all: BTreeSet<LeaseId>,
    pub idle: BTreeSet<LeaseId>,
    pub low: BTreeSet<LeaseId>,
    pub deep: BTreeSet<LeaseId>,
    /// The least urgent priority that has been sent ahead since the last recall.
    least_urgent_ahead: Option<i32>,
}

impl Pool {
    fn move_lease(&mut self, id: LeaseId, from: Load, to: Load) {
        let move_in = |set: &mut BTreeSet<LeaseId>, was_in: bool, belongs: bool| {
            if was_in != belongs {
                let has_moved = if belongs { set.insert(id) } else { set.remove(&id) };
                assert!(has_moved, "{id:?} was indexed under the wrong load");
            }
        };
        move_in(&mut self.idle, from.is_idle, to.is_idle);
        move_in(&mut self.low, from.is_low, to.is_low);
        move_in(&mut self.deep, from.is_deep, to.is_deep);
    }
}

#[derive(Default)]
pub struct Leases {
    by_id: IdMap<LeaseId, Lease>,
    next_id: u64,
    /// Only for the ready queues that have leases. However many wait, these are no more than the slots.
    pools: BTreeMap<ReadyQueueId, Pool>,
    by_agent: FxHashMap<AgentId, BTreeSet<LeaseId>>,
}

impl Index<LeaseId> for Leases {
    type Output = Lease;

    fn index(&self, id: LeaseId) -> &Lease {
        &self.by_id[id]
    }
}

impl Leases {
    pub fn new(next_id: u64) -> Leases {
        Leases { next_id, ..Leases::default() }
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, id: LeaseId) -> Option<&Lease> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (LeaseId, &Lease)> {
        self.by_id.iter()
    }

    pub fn on_agent(&self, agent: &AgentId) -> impl Iterator<Item = LeaseId> + use<'_> {
        self.by_agent.get(agent).into_iter().flatten().copied()
    }

    /// `None` if the ready queue has no lease.
    pub fn pool(&self, ready_queue: ReadyQueueId) -> Option<&Pool> {
        self.pools.get(&ready_queue)
    }

    pub fn pools(&self) -> impl Iterator<Item = (ReadyQueueId, &Pool)> {
        self.pools.iter().map(|(id, pool)| (*id, pool))
    }

    pub fn any_serve(&self, ready_queue: ReadyQueueId) -> bool {
        self.pools.contains_key(&ready_queue)
    }

    pub fn new_id(&mut self) -> LeaseId {
        self.next_id += 1;
        LeaseId(self.next_id - 1)
    }

    pub fn insert(&mut self, id: LeaseId, lease: Lease) {
        let pool = self.pools.entry(lease.ready_queue()).or_default();
        pool.all.insert(id);
        pool.move_lease(id, Load::default(), lease.load());
        self.by_agent.entry(lease.agent().clone()).or_default().insert(id);
        self.by_id.insert(id, lease);
    }

    pub fn remove(&mut self, id: LeaseId) -> Lease {
        let lease = self.by_id.remove(id);
        let pool = self.pool_mut(lease.ready_queue());
        pool.move_lease(id, lease.load(), Load::default());
        pool.all.remove(&id);
        if pool.all.is_empty() {
            self.pools.remove(&lease.ready_queue());
        }
        let Some(on_agent) = self.by_agent.get_mut(lease.agent()) else { panic!("{id:?} was on no agent") };
        on_agent.remove(&id);
        if on_agent.is_empty() {
            self.by_agent.remove(lease.agent());
        }
        lease
    }

    /// Moves the lease to the pool of another ready queue.
    pub fn hand_over(&mut self, id: LeaseId, to: ReadyQueueId) {
        let mut lease = self.remove(id);
        lease.hand_over(to);
        self.insert(id, lease);
    }

    /// The only way to change a lease, so that it cannot be left under the wrong load.
    pub fn update<T>(&mut self, id: LeaseId, change: impl FnOnce(&mut Lease) -> T) -> T {
        let lease = &mut self.by_id[id];
        let former = lease.load();
        let result = change(lease);
        let load = lease.load();
        if load != former {
            let ready_queue = lease.ready_queue();
            self.pool_mut(ready_queue).move_lease(id, former, load);
        }
        result
    }

    fn pool_mut(&mut self, ready_queue: ReadyQueueId) -> &mut Pool {
        self.pools.get_mut(&ready_queue).unwrap_or_else(|| panic!("{ready_queue:?} has no leases"))
    }

    /// Notes that a lease of this ready queue has members of this priority behind its running one.
    pub fn note_sent_ahead(&mut self, ready_queue: ReadyQueueId, priority: i32) {
        let pool = self.pool_mut(ready_queue);
        pool.least_urgent_ahead = pool.least_urgent_ahead.max(Some(priority));
    }

    /// The leases that may have members ahead that are less urgent than this. The caller recalls them.
    pub fn take_less_urgent(&mut self, priority: i32) -> Vec<LeaseId> {
        let mut leases = Vec::new();
        for pool in self.pools.values_mut() {
            if pool.least_urgent_ahead.take_if(|ahead| *ahead > priority).is_some() {
                leases.extend(&pool.all);
            }
        }
        leases
    }

    pub fn check_invariants(&self) -> anyhow::Result<()> {
        for (id, lease) in self.iter() {
            let pool = self.pool(lease.ready_queue()).filter(|pool| pool.all.contains(&id));
            let load = pool.map(|pool| Load {
                is_idle: pool.idle.contains(&id),
                is_low: pool.low.contains(&id),
                is_deep: pool.deep.contains(&id),
            });
            ensure!(load == Some(lease.load()), "{id:?} is in no pool, or under the wrong load");
            ensure!(self.on_agent(lease.agent()).any(|there| there == id), "{id:?} is not on its agent");
        }
        for (id, pool) in self.pools() {
            let mut by_load = pool.idle.iter().chain(&pool.low).chain(&pool.deep);
            ensure!(by_load.all(|lease| pool.all.contains(lease)), "{id:?} would feed a lease that has ended");
        }
        let in_pools: usize = self.pools.values().map(|pool| pool.all.len()).sum();
        let on_agents: usize = self.by_agent.values().map(BTreeSet::len).sum();
        ensure!(in_pools == self.len() && on_agents == self.len(), "an index has a lease that has ended");
        Ok(())
    }
}
