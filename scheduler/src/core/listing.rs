//! Keeps the lines that have ready members in order of their turns, so that a round costs what it hands out and not
//! what waits.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anagrammer_proto::resources::Resources;

use super::Core;
use super::queue::QueueKey;
use super::ready_queues::ReadyQueueId;

/// Where a line is listed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    /// It has no ready member, or has had its turn in this round.
    Nowhere,
    /// In its named queue, under this place.
    Waiting(QueueKey),
    /// It fits no agent, and is not looked at until the agents change.
    Unfit,
    /// It needs no resources, so it waits for no turn.
    Unmetered,
}

/// How many waiting lines ask for each amount, of each resource.
#[derive(Default, PartialEq)]
pub struct RequestSizes([BTreeMap<u64, usize>; 3]);

impl RequestSizes {
    pub fn add(&mut self, request: Resources) {
        for (counts, amount) in self.0.iter_mut().zip(request.thousandths()) {
            *counts.entry(amount).or_default() += 1;
        }
    }

    fn remove(&mut self, request: Resources) {
        for (counts, amount) in self.0.iter_mut().zip(request.thousandths()) {
            if let Entry::Occupied(mut count) = counts.entry(amount) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }

    /// If not, none of them fits.
    pub fn may_fit_in(&self, room: Resources) -> bool {
        let has_small_enough = |(counts, room): (&BTreeMap<u64, usize>, u64)| counts.range(..=room).next().is_some();
        self.0.iter().zip(room.thousandths()).all(has_small_enough)
    }
}

impl Core {
    /// Call this after any change to a line's ready queue.
    pub(super) fn relist(&mut self, id: ReadyQueueId) {
        let Some(line) = self.lines.get(&id) else { return };
        let listing = match (line.queue.head(), line.listing) {
            (None, _) => Listing::Nowhere,
            (Some(_), _) if line.request.needs_no_resources() => Listing::Unmetered,
            (Some(_), Listing::Unfit) => Listing::Unfit,
            (Some(head), _) => Listing::Waiting(head),
        };
        self.list(id, listing);
    }

    pub(super) fn relist_unfit_lines(&mut self) {
        for id in std::mem::take(&mut self.unfit_lines) {
            self.list(id, Listing::Nowhere);
            self.relist(id);
        }
    }

    pub(super) fn list(&mut self, id: ReadyQueueId, listing: Listing) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        let former = std::mem::replace(&mut line.listing, listing);
        let ready = line.queue.len();
        let counted = std::mem::replace(&mut line.counted, ready);
        self.demand_changed |= (counted == 0) != (ready == 0);
        self.queues.change(&line.request.queue, |queue| {
            queue.ready = queue.ready - counted + ready;
            if former != listing {
                if let Listing::Waiting(place) = former {
                    queue.heads.remove(&(place, id));
                }
                if let Listing::Waiting(place) = listing {
                    queue.heads.insert((place, id));
                }
            }
        });
        if std::mem::discriminant(&former) == std::mem::discriminant(&listing) {
            return;
        }
        match former {
            Listing::Nowhere => {}
            Listing::Waiting(_) => self.requests.remove(line.request.resources),
            Listing::Unfit => _ = self.unfit_lines.remove(&id),
            Listing::Unmetered => _ = self.unmetered_lines.remove(&id),
        }
        match listing {
            Listing::Nowhere => {}
            Listing::Waiting(_) => self.requests.add(line.request.resources),
            Listing::Unfit => _ = self.unfit_lines.insert(id),
            Listing::Unmetered => _ = self.unmetered_lines.insert(id),
        }
    }
}
