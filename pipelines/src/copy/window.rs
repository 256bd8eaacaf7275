//! How many documents a copy takes at once: many if they are quick, so that a round trip and a sync are shared,
//! and few if they are slow, so that other copies get some.

use std::time::{Duration, Instant};

/// How long a batch should take.
const TARGET_TIME: Duration = Duration::from_millis(50);
const MAX_BYTES: usize = 8 << 20;
const MAX_SIZE: usize = 512;
const FIRST_SIZE: usize = 4;
/// A change may cost a new connection.
const SHRINKING_INTERVAL: Duration = Duration::from_secs(2);

pub struct Window {
    pub size: usize,
    /// Running means for one document.
    seconds: f64,
    bytes: f64,
    changed: Instant,
}

impl Window {
    pub fn new() -> Window {
        Window { size: FIRST_SIZE, seconds: 0.0, bytes: 0.0, changed: Instant::now() }
    }

    /// Says whether the size has changed.
    pub fn measure(&mut self, documents: usize, bytes: usize, took: Duration) -> bool {
        let weight = if self.bytes == 0.0 { 1.0 } else { 0.25 };
        self.seconds += weight * (took.as_secs_f64() / documents as f64 - self.seconds);
        self.bytes += weight * (bytes as f64 / documents as f64 - self.bytes);
        let fitting = (TARGET_TIME.as_secs_f64() / self.seconds).min(MAX_BYTES as f64 / self.bytes);
        let wanted = (fitting as usize).clamp(1, MAX_SIZE);
        let grows = wanted >= 3 * self.size || (wanted == MAX_SIZE && self.size < MAX_SIZE);
        let is_worthwhile = grows || (3 * wanted <= self.size && self.changed.elapsed() > SHRINKING_INTERVAL);
        if is_worthwhile {
            self.size = wanted;
            self.changed = Instant::now();
        }
        is_worthwhile
    }
}
