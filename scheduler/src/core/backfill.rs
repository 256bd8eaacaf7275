//! What others may use of an agent that is reserved for a job which waits for gpus or memory.
//!
//! Nobody knows how long a member will take, so this goes by size alone: the smallest leases go on, as long as the
//! job will fit beside them and their ending would not let it start.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::resources::Resources;

use super::tables::{Lease, ReadyQueueId};
use super::{AgentId, Core};

/// What a reservation leaves to others.
pub(super) struct Backfill {
    /// The ready queues whose leases there must end all the same.
    pub in_the_way: BTreeSet<ReadyQueueId>,
    /// What will be left of the agent when the job has started.
    pub spare: Resources,
    /// The part of that which no lease has that may go on.
    pub unused: Resources,
}

impl Core {
    /// Shares the agent out between a ready queue's next member and the other queues' leases.
    pub(super) fn backfill(&self, ready_queue: ReadyQueueId, agent: &AgentId) -> Backfill {
        let wanted = self.ready_queues[ready_queue].request.resources;
        let spare = self.clearable(ready_queue, agent) - wanted;
        let unleased = self.unleased(agent);
        let mut rivals = Vec::from_iter(self.rivals_on(ready_queue, agent));
        rivals.sort_by_key(|(rival, _)| self.ready_queues[*rival].request.resources.scarcest_first());

        let mut going_on = Resources::NONE;
        let mut in_the_way = BTreeSet::new();
        for (rival, held) in rivals {
            let together = going_on + held;
            if together.fits_in(spare) && !wanted.fits_in(unleased + together) {
                going_on = together;
            } else {
                in_the_way.insert(rival);
            }
        }
        Backfill { in_the_way, spare, unused: spare - going_on }
    }

    /// What the leases on the agent hold that a reservation for the ready queue could end, by their own ready queues.
    fn rivals_on(&self, ready_queue: ReadyQueueId, id: &AgentId) -> BTreeMap<ReadyQueueId, Resources> {
        let mut rivals = BTreeMap::<_, Resources>::new();
        for lease in self.leases_on(id).filter(|lease| !self.stays(lease, ready_queue)) {
            *rivals.entry(lease.ready_queue()).or_default() += self.resources_of(lease);
        }
        rivals
    }

    /// The most that a reservation for the ready queue can free on the agent.
    pub(super) fn clearable(&self, ready_queue: ReadyQueueId, id: &AgentId) -> Resources {
        self.capacity_beside(id, |lease| self.stays(lease, ready_queue))
    }

    /// What none of our leases hold on the agent. Of the gpus, only those count that no other framework has either.
    pub(super) fn unleased(&self, id: &AgentId) -> Resources {
        let [cpus, mem, gpus] = self.capacity_beside(id, |_| true).amounts();
        let offered = self.agents.get(id).map_or(0, |agent| agent.free.whole_gpus());
        Resources::new(cpus, mem, gpus.min(offered as f64))
    }

    fn capacity_beside(&self, id: &AgentId, is_counted: impl Fn(&Lease) -> bool) -> Resources {
        let held = self.leases_on(id).filter(|lease| is_counted(lease)).map(|lease| self.resources_of(lease)).sum();
        self.agents.get(id).map_or(Resources::NONE, |agent| agent.capacity - held)
    }

    /// No amount of waiting frees what the members of services have. The queue's own leases need not be waited for, as
    /// each makes exactly the room for its next member.
    fn stays(&self, lease: &Lease, ready_queue: ReadyQueueId) -> bool {
        let runs_service = lease.assigned > 0 && self.ready_queues[lease.ready_queue()].request.is_service;
        runs_service || lease.ready_queue() == ready_queue
    }
}
