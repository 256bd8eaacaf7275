//! Turns offers into leases. No offer is kept: each is answered in the round in which it came.

use std::time::Duration;

use anagrammer_proto::lease::{Grant, LeaseId};
use anagrammer_proto::resources::Resources;
use rustc_hash::FxHashMap;

use super::lease::{Lease, Phase};
use super::losses::QUARANTINE_LOSSES;
use super::queue::QueueKey;
use super::ready_queues::ReadyQueueId;
use super::{Command, Core, Launch, Offer, Record};

/// Leases end so that Mesos can share fairly.
const TERM: Duration = Duration::from_secs(10);
/// With many leases the term grows, so that at most 100 a second go through the master.
const TERM_PER_LEASE: Duration = Duration::from_millis(10);

/// This round's offers, each with what is left of it and what has been launched on it.
pub struct OpenOffers {
    offers: Vec<(Offer, Vec<Launch>)>,
    /// For each line, how many offers have proved of no use to it.
    passed: FxHashMap<ReadyQueueId, usize>,
}

impl OpenOffers {
    pub fn new(offers: Vec<Offer>) -> OpenOffers {
        OpenOffers {
            offers: offers.into_iter().map(|offer| (offer, Vec::new())).collect(),
            passed: FxHashMap::default(),
        }
    }
}

impl Core {
    pub(super) fn on_offer(&mut self, offer: Offer) {
        // A closed lease may already be part of this offer, as Mesos frees resources before it tells us.
        // An adopted one is closed from the start, and holds its resources for as long as its member runs.
        let ours = self.agents.get(&offer.agent).into_iter().flat_map(|agent| &agent.leases).map(|id| &self.leases[id]);
        let in_use = ours
            .filter(|lease| lease.phase != Phase::Closed || (lease.adopted && lease.held > 0))
            .map(|lease| self.lines[&lease.line].request.resources)
            .sum();
        if self.agents.observe(&offer, in_use) {
            self.relist_unfit_lines();
        }
        self.offers.push(offer);
    }

    /// False if no line that has yet to have its turn can use any of the offers.
    pub(super) fn may_launch(&self, open: &OpenOffers) -> bool {
        let is_open = |offer: &Offer| !self.is_suspended(&offer.agent) && !self.is_held_against_all(&offer.agent);
        open.offers.iter().rev().any(|(offer, _)| self.requests.may_fit_in(offer.resources) && is_open(offer))
    }

    /// Opens a lease for the member at the head of the queue, if an offer has room.
    pub(super) fn launch(&mut self, line: ReadyQueueId, head: QueueKey, open: &mut OpenOffers) -> bool {
        let request = self.lines[&line].request.clone();
        let passed = open.passed.entry(line).or_default();
        let usable = |offer: &Offer| {
            (request.resources + self.room_for_other_kinds(line, offer)).fits_in(offer.resources)
                && request.suits(&offer.agent, &offer.agent_info)
                && !self.is_suspended(&offer.agent)
                && !self.is_held(&offer.agent, line)
        };
        *passed += open.offers[*passed..].iter().take_while(|(offer, _)| !usable(offer)).count();
        let Some((offer, launches)) = open.offers.get_mut(*passed) else { return false };

        let id = LeaseId(self.counters.next_lease);
        self.counters.next_lease += 1;
        let executor = self.executor_for(offer, &request, self.losses_of(head.member) >= QUARANTINE_LOSSES);
        let job = &self.jobs[&head.member.job].job;
        let mut lease = Lease::new(line, executor, head.member.job);
        lease.spec = Some(job.spec.clone());
        lease.environment.clone_from(&job.environment);
        self.add_lease(id, lease);
        self.outbox.record(Record::Leased {
            lease: id,
            request: request.clone().into(),
            executor,
            agent: offer.agent.clone(),
            agent_info: offer.agent_info.clone(),
        });

        let item = self.assign(id, head, 1).remove(0).into();
        let job = &self.jobs[&head.member.job].job;
        let term = TERM.max(TERM_PER_LEASE * self.leases.len() as u32);
        let grant = Grant {
            epoch: self.counters.epoch,
            contact: None,
            lease: id,
            kind: request.kind,
            term,
            member: head.member,
            spec: job.spec.clone(),
            environment: job.environment.clone(),
            item,
        };
        offer.resources -= request.resources;
        launches.push(Launch {
            executor,
            name: format!("{} {}", request.kind, job.name),
            resources: request.resources,
            image: request.image,
            grant,
        });
        true
    }

    pub(super) fn add_lease(&mut self, id: LeaseId, lease: Lease) {
        if let Some(line) = self.lines.get_mut(&lease.line) {
            line.leases.insert(id);
            self.leased_lines.insert(lease.line);
            if !line.request.needs_no_resources() {
                self.queues.change(&line.request.queue, |queue| _ = queue.leases.insert(id));
            }
        }
        if let Some(executor) = self.executors.get_mut(&lease.executor) {
            executor.leases.insert(id);
            self.agents.get_mut(&executor.agent).map(|agent| agent.leases.insert(id));
        }
        self.leases.insert(id, lease);
    }

    /// Before a line gets a second lease, each other kind of executor that waits gets room for its first.
    fn room_for_other_kinds(&self, line: ReadyQueueId, offer: &Offer) -> Resources {
        let line = &self.lines[&line];
        if line.leases.is_empty() {
            return Resources::NONE;
        }
        let others = self.lines_of_other_kinds(line.request.kind);
        let waiting = others.filter(|other| other.leases.is_empty() && other.queue.len() > 0);
        let waiting = waiting.filter(|other| {
            other.request.suits(&offer.agent, &offer.agent_info) && !self.rule(&other.request.queue).paused
        });
        let wanted = waiting.map(|other| other.request.resources).filter(|wanted| wanted.fits_in(offer.resources));
        wanted.fold(Resources::NONE, Resources::max)
    }

    pub(super) fn answer(&mut self, open: OpenOffers) {
        for (offer, launches) in open.offers {
            if let Some(agent) = self.agents.get_mut(&offer.agent) {
                agent.free = offer.resources;
            }
            self.outbox.command(Command::Answer { agent: offer.agent, offer: offer.id, launches });
        }
    }
}
