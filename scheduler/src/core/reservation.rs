//! Keeps later jobs from starving the one whose turn it is.
//!
//! When that job cannot start, one agent that it would fit is **reserved** for it. There, the leases in its way end as
//! they fall idle, and others get no more than it can spare. `backfill` works out which and how much.

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;

use super::backfill::Backfill;
use super::tables::{Lease, ReadyQueueId};
use super::{AgentId, Core};

/// If an agent that we have left still has no room after this long, someone else has taken it.
const CLEARING_TIMEOUT: Duration = Duration::from_secs(3);
/// So many blocked ready queues may reserve in one round, so that its cost does not grow with their number.
const MAX_CLAIMS: usize = 8;

/// An agent that is being cleared for a ready queue.
struct Reservation {
    ready_queue: ReadyQueueId,
    /// The job of the queue's first member.
    job: JobId,
    agent: AgentId,
    /// `None` if it waits for cpus alone, and so spares nothing.
    backfill: Option<Backfill>,
}

/// The reservations. Each round makes them anew, in the order of its turns.
#[derive(Default)]
pub(super) struct Reservations {
    current: Vec<Reservation>,
    former: Vec<Reservation>,
    /// How many more blocked ready queues may reserve in this round.
    claims_left: usize,
}

impl Reservations {
    pub fn begin_round(&mut self) {
        self.former = std::mem::take(&mut self.current);
        self.claims_left = MAX_CLAIMS;
    }

    /// Whether no further ready queue may reserve in this round.
    pub fn are_complete(&self) -> bool {
        self.claims_left == 0
    }

    /// Whether other agents are reserved than in the last round, or for other queues.
    pub fn have_changed(&self) -> bool {
        let is_same =
            |(new, old): (&Reservation, &Reservation)| new.ready_queue == old.ready_queue && new.agent == old.agent;
        self.current.len() != self.former.len() || !self.current.iter().zip(&self.former).all(is_same)
    }

    /// A new lease has taken some of what the agent's reservations spare.
    pub fn note_launch(&mut self, agent: &AgentId, resources: Resources) {
        let there = self.current.iter_mut().filter(|reservation| reservation.agent == *agent);
        for backfill in there.filter_map(|reservation| reservation.backfill.as_mut()) {
            backfill.unused -= resources;
        }
    }

    fn on<'a>(&'a self, agent: &'a AgentId) -> impl Iterator<Item = &'a Reservation> {
        self.current.iter().filter(move |reservation| reservation.agent == *agent)
    }
}

impl Reservation {
    /// Whether the ready queue's leases there delay its start.
    fn is_delayed_by(&self, other: ReadyQueueId) -> bool {
        self.backfill.as_ref().is_none_or(|backfill| backfill.in_the_way.contains(&other))
    }

    /// What new leases may take there.
    fn unused(&self) -> Resources {
        self.backfill.as_ref().map_or(Resources::NONE, |backfill| backfill.unused)
    }

    /// What they could take if no others ran.
    fn spare(&self) -> Resources {
        self.backfill.as_ref().map_or(Resources::NONE, |backfill| backfill.spare)
    }
}

impl Core {
    /// Reserves an agent for a ready queue that is blocked, if there is one on which that helps.
    ///
    /// One that waits for gpus or memory leaves cpus to later queues, so the next of those may reserve too.
    pub(super) fn make_room(&mut self, ready_queue: ReadyQueueId) {
        let Some(head) = self.ready_queues[ready_queue].members.head() else { return };
        let agent = self.agent_to_reserve(ready_queue);
        if agent.is_none() && !self.has_open_host(ready_queue) {
            // It waits for a host to come back and not for room, so the next queue may reserve.
            return;
        }
        let own_agent = || Some(self.leases[*self.leases.pool(ready_queue)?.all.first()?].agent());
        let wanted = self.ready_queues[ready_queue].request.resources;
        let lacking = agent.as_ref().or_else(own_agent).map_or(Resources::NONE, |agent| wanted - self.unleased(agent));
        let leaves_cpus = wanted.whole_gpus() > 0 || !lacking.is_only_cpus();
        self.reservations.claims_left = if leaves_cpus { self.reservations.claims_left - 1 } else { 0 };

        let Some(agent) = agent else { return };
        let backfill = (!lacking.is_only_cpus()).then(|| self.backfill(ready_queue, &agent));
        self.note_promise(ready_queue, head, &agent);
        let leases = self.leases.on_agent(&agent);
        self.reservations.current.push(Reservation { ready_queue, job: head.job, agent, backfill });
        let idle = leases.filter(|id| self.leases[*id].assigned == 0 && self.is_in_the_way(*id));
        self.end_leases(Vec::from_iter(idle));
    }

    fn has_open_host(&self, ready_queue: ReadyQueueId) -> bool {
        let request = &self.ready_queues[ready_queue].request;
        self.agents.fitting(request).any(|(id, _)| !self.is_drained(id) && !self.agents.is_suspended(id))
    }

    /// The same agent as in the last round, unless that no longer makes sense or another can be cleared at once.
    fn agent_to_reserve(&mut self, ready_queue: ReadyQueueId) -> Option<AgentId> {
        let former = self.reservations.former.iter().find(|reservation| reservation.ready_queue == ready_queue);
        let former = former.map(|reservation| reservation.agent.clone());
        let kept = former.filter(|agent| !self.is_taken(agent) && self.would_fit_once_cleared(ready_queue, agent));
        if kept.as_ref().is_some_and(|agent| self.is_nearly_clear(ready_queue, agent)) {
            return kept;
        }
        // A lease of the same shape is never a rival, and with many owners most pools have only such.
        let shape = self.ready_queues[ready_queue].shape;
        if self.ready_queues.shape(shape).leases == self.leases.len() {
            return kept;
        }
        let others = || self.leases.pools().filter(|(_, pool)| pool.shape != shape);
        let rivals = || others().filter(|(other, _)| self.yields_to(*other, ready_queue));
        let idle = rivals().flat_map(|(_, pool)| &pool.idle);
        let all = rivals().flat_map(|(_, pool)| &pool.all);
        let nearly_clear = self.agents_to_clear(ready_queue, idle).find(|at| self.is_nearly_clear(ready_queue, at));
        nearly_clear.cloned().or(kept).or_else(|| self.agents_to_clear(ready_queue, all).next().cloned())
    }

    /// Whether another framework has taken what we cleared. The agent then counts as that much smaller.
    fn is_taken(&mut self, id: &AgentId) -> bool {
        let is_overdue = self.agents.get(id).is_some_and(|agent| agent.last_lease_ended + CLEARING_TIMEOUT <= self.now);
        let is_taken = is_overdue && self.leases.on_agent(id).next().is_none();
        if is_taken {
            self.agents.shrink_to_free(id);
            self.sizes.review_all();
        }
        is_taken
    }

    /// The agents of these leases on which the ready queue does not fit now, but would once they are cleared.
    fn agents_to_clear<'a>(
        &'a self,
        ready_queue: ReadyQueueId,
        leases: impl Iterator<Item = &'a LeaseId>,
    ) -> impl Iterator<Item = &'a AgentId> {
        let wanted = self.ready_queues[ready_queue].request.resources;
        let is_too_full = move |id: &AgentId| {
            self.agents.get(id).is_some_and(|agent| wanted.fits_in(agent.capacity) && !wanted.fits_in(agent.free))
        };
        let mut seen = BTreeSet::new();
        let agents = leases.map(|lease| self.leases[*lease].agent());
        agents.filter(move |id| is_too_full(id) && seen.insert(*id) && self.would_fit_once_cleared(ready_queue, id))
    }

    fn would_fit_once_cleared(&self, ready_queue: ReadyQueueId, id: &AgentId) -> bool {
        let Some(agent) = self.agents.get(id) else { return false };
        let request = &self.ready_queues[ready_queue].request;
        let mut earlier = self.reservations.on(id).filter(|earlier| self.yields_to(ready_queue, earlier.ready_queue));
        request.suits(id, &agent.info)
            && !self.agents.is_suspended(id)
            && !self.is_drained(id)
            && self.has_time_for_any(id, ready_queue)
            && earlier.all(|earlier| request.resources.fits_in(earlier.spare()))
            && request.resources.fits_in(self.clearable(ready_queue, id))
    }

    /// Whether the ready queue fits as soon as the leases there that run nothing have ended.
    fn is_nearly_clear(&self, ready_queue: ReadyQueueId, id: &AgentId) -> bool {
        let is_ending = |lease: &&Lease| lease.assigned == 0 && self.yields_to(lease.ready_queue(), ready_queue);
        let coming: Resources = self.leases_on(id).filter(is_ending).map(|lease| self.resources_of(lease)).sum();
        let wanted = self.ready_queues[ready_queue].request.resources;
        self.agents.get(id).is_some_and(|agent| wanted.fits_in(agent.free + coming))
    }

    /// Whether a ready queue's leases must make room for `first`. Two kinds of executor that feed each other take turns
    /// at the head all the time, so a queue yields to one of another kind only if that has no lease.
    pub(super) fn yields_to(&self, ready_queue: ReadyQueueId, first: ReadyQueueId) -> bool {
        let request = &self.ready_queues[ready_queue].request;
        let is_same_kind = request.kind == self.ready_queues[first].request.kind;
        // A lease of the same shape is handed over instead.
        let is_same_shape = self.ready_queues[ready_queue].shape == self.ready_queues[first].shape;
        !is_same_shape
            && (self.ready_queues.is_owed_a_slot(first, ready_queue) || self.has_promised(ready_queue, first))
            && !request.needs_no_resources()
            && (is_same_kind || !self.leases.any_serve(first))
    }

    /// The job whose reservation keeps the ready queue from opening a lease on the agent, if any.
    pub(super) fn reserved_against(&self, agent: &AgentId, ready_queue: ReadyQueueId) -> Option<JobId> {
        let wanted = self.ready_queues[ready_queue].request.resources;
        let refuses = |reservation: &&Reservation| {
            // Between rounds, its job and its queue may have gone.
            self.jobs.get(reservation.job).is_some_and(|job| job.ready_queue == reservation.ready_queue)
                && self.yields_to(ready_queue, reservation.ready_queue)
                && (reservation.is_delayed_by(ready_queue) || !wanted.fits_in(reservation.unused()))
        };
        self.reservations.on(agent).find(refuses).map(|reservation| reservation.job)
    }

    /// The most of an offer that any ready queue without a reservation may use.
    pub(super) fn unreserved(&self, agent: &AgentId, offered: Resources) -> Resources {
        let binds_all = |reservation: &&Reservation| {
            self.ready_queues.of_other_kinds(self.ready_queues[reservation.ready_queue].request.kind).next().is_none()
        };
        self.reservations.on(agent).filter(binds_all).map(Reservation::unused).fold(offered, Resources::min)
    }

    /// Whether the lease must end for the sake of a reservation.
    pub(super) fn is_in_the_way(&self, id: LeaseId) -> bool {
        let lease = &self.leases[id];
        let other = lease.ready_queue();
        let mut there = self.reservations.on(lease.agent());
        there.any(|reservation| self.yields_to(other, reservation.ready_queue) && reservation.is_delayed_by(other))
    }

    /// The agents that are reserved, each with the ready queue that it is for.
    pub(super) fn reserved_agents(&self) -> impl Iterator<Item = (&AgentId, ReadyQueueId)> {
        self.reservations.current.iter().map(|reservation| (&reservation.agent, reservation.ready_queue))
    }
}
