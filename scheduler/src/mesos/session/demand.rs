//! When to send REVIVE and SUPPRESS.

use std::time::Duration;

use anagrammer_proto::mesos::scheduler::call;
use anagrammer_proto::time::Time;

/// A REVIVE costs the allocator a pass over the whole cluster.
const REVIVE_SPACING: Duration = Duration::from_millis(100);
/// Queues that run dry for a moment are not worth two calls.
const SUPPRESS_DELAY: Duration = Duration::from_millis(250);

/// Whether the core wants offers, and whether the master knows yet.
#[derive(Default)]
pub struct Demand {
    wanted: bool,
    /// When to tell the master the present state of `wanted`.
    tell_at: Option<Time>,
    last_revive: Time,
}

impl Demand {
    pub fn want(&mut self, now: Time) {
        self.wanted = true;
        self.tell_at = Some(now.max(self.last_revive + REVIVE_SPACING));
    }

    pub fn stop_wanting(&mut self, now: Time) {
        self.wanted = false;
        self.tell_at = Some(now + SUPPRESS_DELAY);
    }

    /// Subscribing does all that a REVIVE does.
    pub fn subscribed(&mut self, now: Time) {
        self.tell_at = (!self.wanted).then(|| now + SUPPRESS_DELAY);
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted
    }

    pub fn deadline(&self) -> Option<Time> {
        self.tell_at
    }

    pub fn due(&mut self, now: Time) -> Option<call::Type> {
        self.tell_at.take_if(|at| *at <= now)?;
        if self.wanted {
            self.last_revive = now;
        }
        Some(if self.wanted { call::Type::Revive } else { call::Type::Suppress })
    }
}
