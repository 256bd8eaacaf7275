//! The leases, indexed by their agent, and by their ready queue and load.

use std::collections::BTreeSet;
use std::ops::Index;

use anagrammer_proto::lease::LeaseId;
use anyhow::ensure;
use rustc_hash::FxHashMap;

use super::id_map::IdMap;
use super::lease::Load;
use super::{Lease, ReadyQueueId, ShapeId};
use crate::core::AgentId;

/// The leases of one ready queue. The sets follow each one's [`Load`], and spare dispatching a walk over them all.
pub struct Pool {
    pub shape: ShapeId,
    pub all: BTreeSet<LeaseId>,
    pub idle: BTreeSet<LeaseId>,
    pub low: BTreeSet<LeaseId>,
    pub deep: BTreeSet<LeaseId>,
    /// The least urgent priority that has been sent ahead since the last recall.
    least_urgent_ahead: Option<i32>,
}

impl Pool {
    fn new(shape: ShapeId) -> Pool {
        let none = BTreeSet::new;
        Pool { shape, all: none(), idle: none(), low: none(), deep: none(), least_urgent_ahead: None }
    }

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
    pools: FxHashMap<ReadyQueueId, Pool>,
    /// The pools that have an idle lease.
    with_idle: BTreeSet<(ShapeId, ReadyQueueId)>,
    /// The pools that have a lease with room for more ahead.
    with_low: BTreeSet<(ShapeId, ReadyQueueId)>,
    /// No pool has sent anything ahead that is less urgent than this.
    least_urgent_ahead: Option<i32>,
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

    /// The pools that have an idle lease.
    pub fn idle_pools(&self) -> impl Iterator<Item = (ReadyQueueId, &Pool)> {
        self.with_idle.iter().map(|(_, id)| (*id, &self.pools[id]))
    }

    /// The ready queues of this shape that have an idle lease.
    pub fn idle_of_shape(&self, shape: ShapeId) -> impl Iterator<Item = ReadyQueueId> {
        self.with_idle.range((shape, ReadyQueueId(0))..=(shape, ReadyQueueId(u64::MAX))).map(|(_, id)| *id)
    }

    /// The ready queues that have a lease with room for a member, each with its shape. One may come twice.
    pub fn with_room(&self) -> impl Iterator<Item = (ShapeId, ReadyQueueId)> {
        self.with_idle.iter().chain(&self.with_low).copied()
    }

    pub fn any_serve(&self, ready_queue: ReadyQueueId) -> bool {
        self.pools.contains_key(&ready_queue)
    }

    pub fn new_id(&mut self) -> LeaseId {
        self.next_id += 1;
        LeaseId(self.next_id - 1)
    }

    pub fn insert(&mut self, id: LeaseId, lease: Lease, shape: ShapeId) {
        self.join_pool(id, lease.ready_queue(), shape, lease.load());
        self.by_agent.entry(lease.agent().clone()).or_default().insert(id);
        self.by_id.insert(id, lease);
    }

    pub fn remove(&mut self, id: LeaseId) -> Lease {
        let lease = self.by_id.remove(id);
        self.leave_pool(id, lease.ready_queue(), lease.load());
        let Some(on_agent) = self.by_agent.get_mut(lease.agent()) else { panic!("{id:?} was on no agent") };
        on_agent.remove(&id);
        if on_agent.is_empty() {
            self.by_agent.remove(lease.agent());
        }
        lease
    }

    /// Moves the lease to the pool of another ready queue of the same shape.
    pub fn hand_over(&mut self, id: LeaseId, to: ReadyQueueId) {
        let shape = self.leave_pool(id, self.by_id[id].ready_queue(), self.by_id[id].load());
        self.by_id[id].hand_over(to);
        self.join_pool(id, to, shape, self.by_id[id].load());
    }

    fn join_pool(&mut self, id: LeaseId, ready_queue: ReadyQueueId, shape: ShapeId, load: Load) {
        self.pools.entry(ready_queue).or_insert_with(|| Pool::new(shape)).all.insert(id);
        self.change_load(id, ready_queue, Load::default(), load);
    }

    /// Gives the pool's shape.
    fn leave_pool(&mut self, id: LeaseId, ready_queue: ReadyQueueId, load: Load) -> ShapeId {
        self.change_load(id, ready_queue, load, Load::default());
        let pool = self.pool_mut(ready_queue);
        let shape = pool.shape;
        pool.all.remove(&id);
        if pool.all.is_empty() {
            self.pools.remove(&ready_queue);
        }
        shape
    }

    fn change_load(&mut self, id: LeaseId, ready_queue: ReadyQueueId, from: Load, to: Load) {
        let pool = self.pool_mut(ready_queue);
        let key = (pool.shape, ready_queue);
        let had_none = [pool.idle.is_empty(), pool.low.is_empty()];
        pool.move_lease(id, from, to);
        let has_none = [pool.idle.is_empty(), pool.low.is_empty()];
        for (at, pools) in [&mut self.with_idle, &mut self.with_low].into_iter().enumerate() {
            match (had_none[at], has_none[at]) {
                (true, false) => _ = pools.insert(key),
                (false, true) => _ = pools.remove(&key),
                _ => {}
            }
        }
    }

    /// The only way to change a lease, so that it cannot be left under the wrong load.
    pub fn update<T>(&mut self, id: LeaseId, change: impl FnOnce(&mut Lease) -> T) -> T {
        let lease = &mut self.by_id[id];
        let former = lease.load();
        let result = change(lease);
        let load = lease.load();
        if load != former {
            let ready_queue = lease.ready_queue();
            self.change_load(id, ready_queue, former, load);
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
        self.least_urgent_ahead = self.least_urgent_ahead.max(Some(priority));
    }

    /// The leases that may have members ahead that are less urgent than this. The caller recalls them.
    pub fn take_less_urgent(&mut self, priority: i32) -> Vec<LeaseId> {
        let mut leases = Vec::new();
        if self.least_urgent_ahead <= Some(priority) {
            return leases;
        }
        self.least_urgent_ahead = Some(priority);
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
        let having = |has_any: fn(&Pool) -> bool| {
            BTreeSet::from_iter(self.pools().filter(|(_, pool)| has_any(pool)).map(|(id, pool)| (pool.shape, id)))
        };
        ensure!(self.with_idle == having(|pool| !pool.idle.is_empty()), "the index of idle pools is wrong");
        ensure!(self.with_low == having(|pool| !pool.low.is_empty()), "the index of low pools is wrong");
        let in_pools: usize = self.pools.values().map(|pool| pool.all.len()).sum();
        let on_agents: usize = self.by_agent.values().map(BTreeSet::len).sum();
        ensure!(in_pools == self.len() && on_agents == self.len(), "an index has a lease that has ended");
        Ok(())
    }
}
