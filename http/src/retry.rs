//! How long to pause before trying again.
//!
//! Each policy is an iterator of pauses. Async code passes one to `backon::Retryable::retry`, and a thread draws on
//! one in [`blocking`]. The endless ones add up to as much again at random, so that a cluster's processes do not
//! all come back at once.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// How soon a pause ends once it is told to.
pub(crate) const STOP_CHECK: Duration = Duration::from_millis(50);

/// For our own server, a Mesos agent or a broker: from 50 ms to 0.5 s, for ever.
pub fn reconnect() -> ExponentialBackoff {
    endless(Duration::from_millis(50), Duration::from_millis(500))
}

/// For a Mesos master, which many frameworks share: from 25 ms to 1 s, for ever.
pub fn master() -> ExponentialBackoff {
    endless(Duration::from_millis(25), Duration::from_secs(1))
}

/// For an executor's direct stream, which it can do without: from 1 s to 2 s, for ever.
pub fn stream() -> ExponentialBackoff {
    endless(Duration::from_secs(1), Duration::from_secs(2))
}

/// For a download or an upload: five attempts in 7.5 s.
pub fn transfer() -> ExponentialBackoff {
    four_pauses(Duration::from_millis(500), 2.0)
}

/// For a server whose disk is full, where pruning may make room: five attempts in 15 s.
pub fn full_disk() -> ExponentialBackoff {
    four_pauses(Duration::from_secs(1), 2.0)
}

/// For a webhook: five attempts in 85 s.
pub fn webhook() -> ExponentialBackoff {
    four_pauses(Duration::from_secs(1), 4.0)
}

fn endless(first: Duration, longest: Duration) -> ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().with_jitter().build()
}

fn four_pauses(first: Duration, factor: f32) -> ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(first).with_factor(factor).without_max_delay().with_max_times(4).build()
}

/// Repeats `attempt` until it succeeds, `next_pause` gives `None` for its error, or `is_stopped`.
///
/// backon's own blocking loop cannot be stopped during a pause, nor let an error choose the pause.
pub fn blocking<T, E>(
    mut attempt: impl FnMut() -> Result<T, E>,
    mut next_pause: impl FnMut(&E) -> Option<Duration>,
    is_stopped: impl Fn() -> bool,
) -> Result<T, E> {
    loop {
        let error = match attempt() {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let Some(duration) = next_pause(&error) else { return Err(error) };
        tracing::debug!(pause = ?duration, "an attempt failed, and is repeated");
        let began = Instant::now();
        while let Some(left) = duration.checked_sub(began.elapsed()).filter(|_| !is_stopped()) {
            std::thread::sleep(left.min(STOP_CHECK));
        }
        if is_stopped() {
            return Err(error);
        }
    }
}
