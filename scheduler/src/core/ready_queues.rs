//! Members that can share a lease, with the leases that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;
use serde::{Deserialize, Serialize};

use super::lease::{Lease, Phase};
use super::listing::Listing;
use super::queue::MemberQueue;
use super::{AgentId, AgentInfo, Core, Source};

/// All that a job asks of its slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ResourceRequest {
    pub kind: ExecutorKind,
    /// What each member needs.
    pub resources: Resources,
    pub queue: Arc<str>,
    /// Values that `hostname` and an agent's attributes must have.
    pub constraints: BTreeMap<String, String>,
    /// A container image for its executor.
    pub image: Option<Arc<str>>,
    /// Whether its members run until they are stopped. They are never sent ahead, nor ever given up.
    #[serde(default, rename = "lasting")]
    pub is_service: bool,
    /// The agents that could not start the job, with their host names.
    #[serde(skip)]
    pub set_aside: BTreeMap<AgentId, Arc<str>>,
}

impl ResourceRequest {
    pub fn suits(&self, agent: &AgentId, agent_info: &AgentInfo) -> bool {
        let meets = |(key, value): (&String, &String)| match key.as_str() {
            "hostname" | "host" => agent_info.host.eq_ignore_ascii_case(value),
            _ => agent_info
                .attributes
                .get(key)
                .is_some_and(|has| has == value || (agent.source == Source::Mesos && is_same_number(has, value))),
        };
        self.constraints.iter().all(meets) && !self.set_aside.contains_key(agent)
    }

    /// Whether it asks for nothing. Such a member gets a lease of its own at once, even on a host that is full, and
    /// does not count against its queue's cap.
    pub fn needs_no_resources(&self) -> bool {
        self.resources == Resources::NONE
    }

    pub fn suits_all(&self) -> bool {
        self.constraints.is_empty() && self.set_aside.is_empty()
    }
}

/// Mesos keeps an attribute that looks like a number as that number: `20.10` arrives as `20.1`, and `07` as `7`.
fn is_same_number(one: &str, other: &str) -> bool {
    matches!((one.parse::<f64>(), other.parse::<f64>()), (Ok(one), Ok(other)) if one == other)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReadyQueueId(pub u64);

/// The queue and the leases of one shape. The sets spare dispatching a walk over every lease.
pub struct ReadyQueue {
    pub request: ResourceRequest,
    pub queue: MemberQueue,
    pub listing: Listing,
    /// How many ready members its named queue counts for it.
    pub counted: u64,
    /// Jobs of this shape that are not over yet.
    pub jobs: usize,
    pub leases: BTreeSet<LeaseId>,
    pub idle: BTreeSet<LeaseId>,
    /// Busy, with room for more ahead.
    pub low: BTreeSet<LeaseId>,
    /// With so much ahead that an idle lease should have some of it.
    pub deep: BTreeSet<LeaseId>,
    /// The least urgent priority that has been sent ahead since the last recall.
    pub laxest_ahead: Option<i32>,
}

impl ReadyQueue {
    pub fn new(request: ResourceRequest) -> ReadyQueue {
        let (leases, idle, low, deep) = Default::default();
        ReadyQueue {
            request,
            queue: MemberQueue::default(),
            listing: Listing::Nowhere,
            counted: 0,
            jobs: 0,
            leases,
            idle,
            low,
            deep,
            laxest_ahead: None,
        }
    }

    /// Call this after any change to a lease.
    pub fn sort_lease(&mut self, id: LeaseId, lease: &Lease) {
        let open = lease.phase == Phase::Open;
        let sets =
            [(&mut self.idle, lease.held == 0), (&mut self.low, lease.is_low()), (&mut self.deep, lease.is_deep())];
        for (set, belongs) in sets {
            if open && belongs {
                set.insert(id)
            } else {
                set.remove(&id)
            };
        }
    }
}

impl Core {
    pub(super) fn join_line(&mut self, request: ResourceRequest) -> ReadyQueueId {
        let id = self.line_of_shape.get(&request).copied().unwrap_or_else(|| self.add_line(request));
        self.lines.entry(id).and_modify(|line| line.jobs += 1);
        id
    }

    fn add_line(&mut self, request: ResourceRequest) -> ReadyQueueId {
        self.next_line += 1;
        let id = ReadyQueueId(self.next_line);
        self.queues.change(&request.queue, |queue| queue.lines += 1);
        self.lines_of_kind.entry(request.kind).or_default().insert(id);
        self.line_of_shape.insert(request.clone(), id);
        self.lines.insert(id, ReadyQueue::new(request));
        id
    }

    pub(super) fn lines_of_other_kinds(&self, kind: ExecutorKind) -> impl Iterator<Item = &ReadyQueue> {
        let others = self.lines_of_kind.iter().filter(move |(other, _)| **other != kind);
        others.flat_map(|(_, ids)| ids).map(|id| &self.lines[id])
    }

    pub(super) fn leave_line(&mut self, id: ReadyQueueId) {
        self.lines.entry(id).and_modify(|line| line.jobs -= 1);
        self.remove_line_if_unused(id);
    }

    pub(super) fn remove_line_if_unused(&mut self, id: ReadyQueueId) {
        if let Some(line) = self.lines.get(&id).filter(|line| line.jobs == 0 && line.leases.is_empty()) {
            self.line_of_shape.remove(&line.request);
            self.lines_of_kind.entry(line.request.kind).and_modify(|lines| _ = lines.remove(&id));
            self.queues.change(&line.request.queue, |queue| queue.lines -= 1);
            self.lines.remove(&id);
        }
    }
}
