//! Guesses whether a member will be stopped soon, so that its output can wait until that has passed.

use std::time::Duration;

use anagrammer_proto::time::Time;

/// With fewer MiB of headroom than this, a stop may be only a moment away.
const TIGHT_HEADROOM: u64 = 1024;
/// Members count as growing for this long after their use has risen by so many MiB.
const GROWTH_TIME: Duration = Duration::from_secs(1);
const LEAST_GROWTH: u64 = 8;
const LONGEST_DELAY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Outlook {
    /// The use from which growth is counted.
    plateau: u64,
    growing_until: Time,
}

impl Outlook {
    pub fn note_use(&mut self, used: u64, now: Time) {
        self.plateau = self.plateau.min(used);
        if used >= self.plateau + LEAST_GROWTH {
            self.plateau = used;
            self.growing_until = now + GROWTH_TIME;
        }
    }

    /// See [`super::Decision::output_delay`].
    pub fn output_delay(&self, headroom: u64, has_company: bool, now: Time) -> Duration {
        match headroom < TIGHT_HEADROOM {
            true if now < self.growing_until => LONGEST_DELAY,
            // They may have yet to begin.
            true if has_company => GROWTH_TIME,
            _ => Duration::ZERO,
        }
    }
}
