//! Caps and pauses. A lease runs one member at a time, so a cap on members is a cap on leases.

use std::sync::Arc;

use anagrammer_proto::lease::LeaseId;

use super::Core;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rule {
    pub cap: Option<u32>,
    /// The most members that may wait. The core only keeps it; whoever admits jobs applies it.
    pub backlog: Option<u32>,
    pub paused: bool,
}

impl Core {
    pub fn set_rule(&mut self, queue: &str, rule: Rule) {
        self.rules.insert(Arc::from(queue), rule);
        let leases: Vec<_> = self.leases_in(queue).collect();
        if rule.paused || rule.cap.is_some_and(|cap| leases.len() > cap as usize) {
            leases.into_iter().for_each(|id| self.end_lease(id));
        }
    }

    pub fn rule(&self, queue: &str) -> Rule {
        self.rules.get(queue).copied().unwrap_or_default()
    }

    pub fn queued_in(&self, queue: &str) -> u64 {
        self.lines.values().filter(|line| *line.shape.queue == *queue).map(|line| line.queue.len()).sum()
    }

    pub(super) fn is_at_cap(&self, queue: &str) -> bool {
        let leases = || {
            self.lines.values().filter(|line| *line.shape.queue == *queue).map(|line| line.leases.len()).sum::<usize>()
        };
        self.rule(queue).cap.is_some_and(|cap| leases() >= cap as usize)
    }

    /// An idle lease of another shape must not keep a place under the cap.
    pub(super) fn end_idle_leases_in(&mut self, queue: &str) {
        for id in self.leases_in(queue).filter(|id| self.leases[id].held == 0).collect::<Vec<_>>() {
            self.end_lease(id);
        }
    }

    fn leases_in(&self, queue: &str) -> impl Iterator<Item = LeaseId> {
        self.lines.values().filter(move |line| *line.shape.queue == *queue).flat_map(|line| line.leases.iter().copied())
    }
}
