//! Weighs the needs against the pilots that are coming, and says why a need gets none.

use std::time::Duration;

use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

use super::{Obstacle, Output, Pilot, Request, Scaler, State, too_small};
use crate::core::{Need, PilotHost};
use crate::pilots::Policy;

/// The most pilots that are coming at once. As many again may be for members that none of those would help.
const MAX_COMING: usize = 3;
/// A request keeps its place in the cluster's queue for this long without a need, as between a workflow's steps.
const UNNEEDED_LIMIT: Duration = Duration::from_secs(5);
/// After waiting this long, members that fit no host get the place of a pilot that others keep busy.
const CROWDED_LIMIT: Duration = Duration::from_secs(60);

impl Scaler {
    /// Stops the pending pilots that nothing needs. Gives the next to order, if any.
    pub(super) fn weigh(&mut self, needs: &[Need], now: Time) -> Option<Request> {
        // The members of each size for which no pilot is coming, and how many pilots are coming for that size.
        let mut wanted = Vec::<(Request, usize)>::new();
        for need in needs.iter().filter(|need| self.obstacle_for_pilots(need).is_none()) {
            match wanted.iter_mut().find(|(request, _)| request.each == need.each) {
                Some((request, _)) => request.members += need.members,
                None => wanted.push((Request { each: need.each, members: need.members }, 0)),
            }
        }
        let mut unneeded = Vec::new();
        let mut coming = 0;
        for (name, pilot) in self.pilots.iter_mut().filter(|(_, pilot)| pilot.is_coming()) {
            coming += 1;
            let size = pilot.request.map(|request| self.shapes.expected_size(request.each, request.members));
            // The size of one that was taken over is not known. It counts as room for the first member.
            let first = wanted.iter().find(|(request, _)| request.members > 0).map(|(request, _)| request.each);
            let is_needed = size.or(first).is_some_and(|room| fill(room, &mut wanted));
            match pilot.state {
                State::Pending(_) if is_needed => pilot.since = now,
                State::Pending(_) if now - pilot.since >= UNNEEDED_LIMIT => unneeded.push(name.clone()),
                _ => {}
            }
        }
        unneeded.into_iter().for_each(|name| _ = self.stop(name));

        let unmet = wanted.into_iter().filter(|(request, _)| request.members > 0);
        let (Request { each, members }, own) =
            unmet.min_by_key(|(request, own)| (*own, !lacks_host(needs, request.each)))?;
        let most_coming = match (self.failures, own) {
            (1.., _) => 1,
            (0, 0) => 2 * MAX_COMING,
            (0, _) => MAX_COMING,
        };
        (coming < most_coming).then(|| Request { each, members: self.shapes.members_per_pilot(each, members) })
    }

    /// Retires the smallest pilot if it is in the way of the request. Otherwise small members could starve a large one.
    pub(super) fn make_room_for(&mut self, request: Option<Request>, needs: &[Need], hosts: &[PilotHost], now: Time) {
        let own = Vec::from_iter(hosts.iter().filter(|host| self.pilots.contains_key(&host.pilot)));
        let is_full = self.pilots.len() >= self.policy.max_workers && own.iter().all(|host| !host.is_leaving);
        let is_crowded = is_full && request.is_some_and(|request| lacks_host(needs, request.each));
        self.crowded_since = is_crowded.then(|| self.crowded_since.unwrap_or(now));
        if self.crowded_since.is_some_and(|since| now - since >= CROWDED_LIMIT) {
            let smallest = own.into_iter().min_by_key(|host| host.size.map(|size| size.thousandths()));
            self.outputs.extend(smallest.map(|host| Output::Retire(host.agent.clone())));
        }
    }

    /// Why no pilot from this provider would do for the need, even if it worked.
    pub(super) fn obstacle_for_pilots(&self, need: &Need) -> Option<Obstacle> {
        if let Some(lifetime) = self.lifetime.filter(|lifetime| *lifetime < need.lifetime) {
            let reason = format!(
                "its members cannot fit in the time limit, which gives a worker {} s; \
                 ask for a longer --time, or a shorter --timeout",
                lifetime.as_secs()
            );
            return Some(Obstacle { reason, is_final: true });
        }
        let name = &self.policy.name;
        if need.is_constrained && !self.is_standing() {
            let reason = "a job with constraints starts no allocation; choose nodes with --slurm='--constraint ...'";
            return Some(Obstacle { reason: reason.into(), is_final: false });
        }
        if need.is_constrained && !need.has_host && !self.pilots.values().all(Pilot::is_coming) {
            return Some(Obstacle { reason: format!("{name} does not meet its constraints"), is_final: false });
        }
        let reason = match self.size.filter(|size| self.is_standing() && !need.each.fits_in(*size)) {
            Some(size) => too_small(name, size, need.each),
            None => self.shapes.obstacle(need.each)?.into(),
        };
        Some(Obstacle { reason, is_final: false })
    }

    /// Why the need gets no pilot from this provider, if that is so.
    pub(in crate::pilots) fn obstacle(&self, need: &Need) -> Option<Obstacle> {
        // A standing pilot is tried again so often that one is nearly always coming.
        let has_hope = !self.is_standing() && self.pilots.values().any(Pilot::is_coming);
        let broken = self.trouble.as_ref().filter(|_| self.is_broken() && !has_hope);
        self.obstacle_for_pilots(need).or(broken.map(|trouble| Obstacle {
            reason: format!("{} workers in a row did not start: {trouble}", self.failures),
            is_final: false,
        }))
    }

    /// What is being done for the need, in words for the user.
    pub(in crate::pilots) fn status(&self, need: &Need) -> Option<String> {
        let Policy { name, max_workers, .. } = &self.policy;
        let coming = self.pilots.iter().find_map(|(pilot, Pilot { state, .. })| match state {
            State::Pending(Some(reason)) => Some(format!("{pilot} is pending ({reason})")),
            State::Pending(None) => Some(format!("{pilot} has been asked for")),
            State::Starting => Some(format!("{pilot} is starting")),
            State::Connected { .. } => None,
        });
        let is_full = !self.is_standing() && self.pilots.len() >= *max_workers;
        let full = is_full.then(|| format!("{name} has given the {max_workers} that --max-workers allows"));
        self.obstacle(need).map(|obstacle| obstacle.reason).or(self.trouble.clone()).or(coming).or(full)
    }
}

/// Gives waiting members the room of one coming pilot. Says whether any has taken some.
fn fill(mut room: Resources, wanted: &mut [(Request, usize)]) -> bool {
    let mut is_needed = false;
    for (request, pilots) in wanted {
        let count = request.each.count_in(room).min(request.members);
        request.members -= count;
        room -= request.each.times(count);
        *pilots += usize::from(count > 0);
        is_needed |= count > 0;
    }
    is_needed
}

fn lacks_host(needs: &[Need], each: Resources) -> bool {
    needs.iter().any(|need| need.each == each && !need.has_host)
}
