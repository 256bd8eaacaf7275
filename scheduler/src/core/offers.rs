//! Turns offers into leases. No offer is kept: each is answered in the round in which it came.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::lease::{Grant, LeaseId};
use anagrammer_proto::memory::MemoryGrant;
use anagrammer_proto::resources::Resources;

use super::losses::QUARANTINE_LOSSES;
use super::tables::{Lease, Phase, QueueKey, ReadyQueueId};
use super::{AgentId, Command, Core, Launch, Offer, Record};

/// Leases end so that Mesos can share fairly.
const TERM: Duration = Duration::from_secs(10);
/// With many leases the term grows, so that at most 100 a second go through the master.
const TERM_PER_LEASE: Duration = Duration::from_millis(10);

struct OpenOffer {
    /// With only the resources that are left of it.
    offer: Offer,
    launches: Vec<Launch>,
}

/// This round's offers.
pub(super) struct OpenOffers {
    offers: Vec<OpenOffer>,
    /// For each ready queue, how many of the first offers have proved of no use to it.
    useless: BTreeMap<ReadyQueueId, usize>,
    /// The position of each agent's offer. It is made when a member has a home.
    by_agent: OnceCell<BTreeMap<AgentId, usize>>,
}

impl OpenOffers {
    pub fn new(offers: Vec<Offer>) -> OpenOffers {
        let offers = offers.into_iter().map(|offer| OpenOffer { offer, launches: Vec::new() }).collect();
        OpenOffers { offers, useless: BTreeMap::new(), by_agent: OnceCell::new() }
    }

    fn position_of(&self, agent: &AgentId) -> Option<usize> {
        let positions = || self.offers.iter().enumerate().map(|(at, open)| (open.offer.agent.clone(), at)).collect();
        self.by_agent.get_or_init(positions).get(agent).copied()
    }
}

impl Core {
    pub(super) fn on_offer(&mut self, mut offer: Offer) {
        // A closed lease may already be part of this offer, as Mesos frees resources before it tells us.
        // An adopted one is closed from the start, and holds its resources for as long as its member runs.
        let is_in_use = |lease: &&Lease| lease.phase != Phase::Closed || (lease.is_adopted() && lease.assigned > 0);
        let in_use = self.leases_on(&offer.agent).filter(is_in_use).map(|lease| self.resources_of(lease)).sum();
        if self.agents.observe(&offer, in_use) {
            self.ready_queues.reconsider_unfit();
            self.sizes.review_all();
        }
        self.durations.are_measured |= offer.agent_info.lifetime.is_some();
        offer.resources -= self.overused(&offer);
        self.demand.offers.push(offer);
    }

    pub(super) fn leases_on(&self, agent: &AgentId) -> impl Iterator<Item = &Lease> + use<'_> {
        self.leases.on_agent(agent).map(|id| &self.leases[id])
    }

    pub(super) fn resources_of(&self, lease: &Lease) -> Resources {
        self.ready_queues[lease.ready_queue()].request.resources
    }

    /// False if no ready queue that has yet to have its turn can use any of the offers.
    pub(super) fn may_launch(&self, open: &OpenOffers) -> bool {
        open.offers.iter().rev().any(|OpenOffer { offer, .. }| {
            let room = self.unreserved(&offer.agent, offer.resources);
            self.ready_queues.any_may_fit_in(room) && !self.agents.is_suspended(&offer.agent)
        })
    }

    /// Opens a lease for the member at the head of the queue, or one soon after. Says whether an offer had room.
    pub(super) fn launch(&mut self, ready_queue: ReadyQueueId, head: QueueKey, open: &mut OpenOffers) -> bool {
        let useless = open.useless.entry(ready_queue).or_default();
        while open.offers.get(*useless).is_some_and(|open| !self.can_use(ready_queue, &open.offer)) {
            *useless += 1;
        }
        let first_usable = *useless;
        let at_home = self.homes.get(head.member()).and_then(|home| open.position_of(home));
        let position = at_home.filter(|at| self.can_use(ready_queue, &open.offers[*at].offer)).unwrap_or(first_usable);
        let Some(OpenOffer { offer, launches }) = open.offers.get_mut(position) else { return false };
        let Some(head) = self.next_for(&offer.agent, ready_queue, head) else { return false };

        let request = self.ready_queues[ready_queue].request.clone();
        let is_quarantine = self.jobs.retry_counts(head.member()).losses >= QUARANTINE_LOSSES;
        let executor = self.executors.find_or_start(offer, &request, is_quarantine, self.now);
        let gpus = self.choose_gpus(offer, request.resources).unwrap_or_default();
        let id = self.leases.new_id();
        self.add_lease(id, Lease::new(ready_queue, executor, offer.agent.clone(), Some(head.job), gpus.clone()));
        self.outbox.record(Record::Leased {
            lease: id,
            request: request.clone(),
            gpus: gpus.clone(),
            executor,
            agent: offer.agent.clone(),
            agent_info: offer.agent_info.clone(),
        });
        self.assign(id, head, 1);

        let job = &self.jobs[head.job];
        let grant = Grant {
            epoch: self.executors.epoch(),
            earlier_orders: self.executors[executor].orders_sent(),
            contact: None,
            lease: id,
            kind: request.kind,
            term: TERM.max(TERM_PER_LEASE * self.leases.len() as u32),
            memory: MemoryGrant {
                request: request.resources.mebibytes().ceil() as u64,
                capacity: self.agents.get(&offer.agent).map_or(0, |agent| agent.capacity.mebibytes() as u64),
            },
            gpus,
            member: head.member(),
            spec: job.spec.clone(),
            environment: job.environment.clone(),
            item: job.members.item(head.index).into(),
        };
        offer.resources -= request.resources;
        self.reservations.note_launch(&offer.agent, request.resources);
        launches.push(Launch {
            executor,
            name: format!("{} {}", request.kind, job.name),
            resources: request.resources,
            image: request.image.clone(),
            grant,
        });
        true
    }

    pub(super) fn add_lease(&mut self, id: LeaseId, lease: Lease) {
        self.ready_queues.add_lease(lease.ready_queue(), id);
        self.executors.add_lease(lease.executor(), id);
        let shape = self.ready_queues[lease.ready_queue()].shape;
        self.leases.insert(id, lease, shape);
    }

    fn can_use(&self, ready_queue: ReadyQueueId, offer: &Offer) -> bool {
        let request = &self.ready_queues[ready_queue].request;
        (request.resources + self.room_for_other_kinds(ready_queue, offer)).fits_in(offer.resources)
            && request.suits(&offer.agent, &offer.agent_info)
            && !self.agents.is_suspended(&offer.agent)
            && !self.is_drained_for(&offer.agent, request)
            && self.reserved_against(&offer.agent, ready_queue).is_none()
            && self.choose_gpus(offer, request.resources).is_some()
            && self.has_time_for_any(&offer.agent, ready_queue)
    }

    /// Before a ready queue gets a second lease, each other kind of executor that waits gets room for its first.
    fn room_for_other_kinds(&self, ready_queue: ReadyQueueId, offer: &Offer) -> Resources {
        let mut room = Resources::NONE;
        if !self.leases.any_serve(ready_queue) {
            return room;
        }
        for id in self.ready_queues.of_other_kinds(self.ready_queues[ready_queue].request.kind) {
            let other = &self.ready_queues[id];
            let waits = other.members.len() > 0
                && !other.request.is_held
                && !self.leases.any_serve(id)
                && !self.ready_queues.named_queue_of(id).rule().paused;
            let request = &other.request;
            if waits && request.resources.fits_in(offer.resources) && request.suits(&offer.agent, &offer.agent_info) {
                room = room.max(request.resources);
            }
        }
        room
    }

    pub(super) fn answer(&mut self, open: OpenOffers) {
        for OpenOffer { offer, launches } in open.offers {
            self.agents.note_declined(&offer.agent, offer.resources);
            self.outbox.command(Command::Answer { agent: offer.agent, offer: offer.id, launches });
        }
    }
}
