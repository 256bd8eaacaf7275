//! The time that drivers hand to state machines, which read no clock of their own.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    /// The wall clock, for drivers and runners.
    pub fn now() -> Time {
        Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    /// As a date and time in UTC, to the millisecond.
    pub fn rfc3339(self) -> String {
        humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_micros(self.0)).to_string()
    }

    /// Seconds since 1970.
    pub fn as_secs_f64(self) -> f64 {
        Duration::from_micros(self.0).as_secs_f64()
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    #[inline]
    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(span.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// The first of some deadlines, any of which may be unset.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    deadlines.into_iter().flatten().min()
}

/// Reads the wall clock once and the monotonic clock from then on, so that time never runs backwards.
#[derive(Clone, Copy)]
pub struct Clock {
    origin: Time,
    started: Instant,
}

impl Clock {
    /// A clock that starts at the wall clock's time.
    pub fn start() -> Clock {
        Clock { origin: Time::now(), started: Instant::now() }
    }

    /// The present time.
    pub fn now(&self) -> Time {
        self.origin + self.started.elapsed()
    }

    /// Waits for the deadline. Without one this never returns, which suits a `select!` arm.
    pub async fn sleep_until(&self, deadline: Option<Time>) {
        match deadline {
            Some(deadline) => tokio::time::sleep(deadline - self.now()).await,
            None => std::future::pending().await,
        }
    }
}
