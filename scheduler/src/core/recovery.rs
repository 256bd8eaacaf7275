//! Takes over the executors of the scheduler's previous run.
//!
//! Their members stay theirs until they say what they hold, or are known to be gone. They get no new work.

use std::collections::BTreeSet;
use std::sync::Arc;

use anagrammer_proto::job::{ExecutorKind, Member};
use anagrammer_proto::lease::{LeaseId, Order};
use anagrammer_proto::time::Time;

use super::lease::{Lease, Phase};
use super::{AgentId, Core, ExecutorId, Shape, Site};

/// Where the previous run's numbering stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Numbers the scheduler's runs, from 1.
    pub epoch: u64,
    pub next_lease: u64,
    pub next_executor: u64,
}

#[derive(Clone, Debug)]
pub struct Survivor {
    pub id: ExecutorId,
    pub kind: ExecutorKind,
    pub agent: AgentId,
    pub site: Arc<Site>,
    pub leases: Vec<(LeaseId, Shape)>,
    pub held: Vec<(Member, LeaseId)>,
}

impl Core {
    /// Call this after admitting the stored jobs, and before the first [`Self::decide`].
    pub fn adopt(&mut self, survivor: Survivor, now: Time) {
        self.now = now;
        let Survivor { id, agent, site, leases, held, .. } = survivor;
        self.add_executor(id, agent, site);
        for (lease, shape) in leases {
            let line = self.join_line(shape);
            self.add_lease(lease, Lease::new(line, id, Default::default()));
            self.leases.entry(lease).and_modify(|lease| (lease.phase, lease.adopted) = (Phase::Closed, true));
            self.leave_line(line);
        }
        let mut stopped = BTreeSet::new();
        for (member, lease) in held {
            let Some(open) = self.jobs.get_mut(&member.0) else { continue };
            open.unfinished += 1;
            stopped.extend(open.fate.and(Some(member.0)));
            self.entrust(member, 1, id, lease);
        }
        self.order(id, Order::Hello(None));
        stopped.into_iter().for_each(|job| self.order(id, Order::Cancel(job)));
    }

    pub(super) fn on_holding(&mut self, id: ExecutorId, holding: Vec<Member>) {
        let strayed = self.take_back(id, |member, _| !holding.contains(&member));
        self.requeue(&strayed);
    }
}
