//! How much a queue or an owner has run lately: a load average, like the kernel's, of the size of its running members.
//!
//! All averages are kept as they will be at one time, the **horizon**, if what runs now goes on until then. So they can
//! be compared without being brought up to date, and a member counts from the moment that it starts.

use std::time::Duration;

use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

/// Use counts half after this long. It is also the longest that a newcomer can have all the slots, to catch up.
const HALF_LIFE: Duration = Duration::from_secs(10);
/// The horizon is from one to two steps ahead.
const STEP: Duration = Duration::from_millis(500);
/// An average below this, in thousandths of a cpu, is forgotten.
const NEGLIGIBLE: f64 = 0.01;
/// So much memory counts as one cpu.
const MEBIBYTES_PER_CPU: u64 = 4096;

/// What a member counts as, in thousandths of a cpu: the largest of its cpus, its memory and its GPUs.
///
/// If a GPU counted for more than a cpu, its owner would lose the cpu beside it to others, and the card would stand idle.
pub fn size_of_member(resources: Resources) -> u64 {
    let [cpus, mebibytes, gpus] = resources.thousandths();
    cpus.max(mebibytes / MEBIBYTES_PER_CPU).max(gpus).max(1)
}

/// How much of an average is left after this long.
fn decay(span: Duration) -> f64 {
    (-span.div_duration_f64(HALF_LIFE)).exp2()
}

/// The time for which all averages are kept.
#[derive(Default)]
pub struct Horizon {
    at: Time,
    now: Time,
    /// What a member of size 1 adds to an average by running from now until then.
    charge: f64,
    /// How many members have started.
    starts: u64,
}

impl Horizon {
    /// Takes note of the time. If that moves the horizon, gives the factor with which every average must now
    /// [age](RecentUse::age).
    pub fn advance(&mut self, now: Time) -> Option<f64> {
        let former = self.at;
        if former < now + STEP {
            self.at = now + 2 * STEP;
        } else if now == self.now {
            return None;
        }
        self.now = now;
        self.charge = 1.0 - decay(self.at - now);
        (self.at != former).then(|| decay(self.at - former))
    }

    fn charge(&self, size: u64) -> f64 {
        size as f64 * self.charge
    }
}

/// Where a queue or an owner stands among its peers. The least goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// The bits of the average over the weight, which sort as the number does.
    weighted_use: u64,
    /// Those whose use is long forgotten go in a round.
    last_start: u64,
}

#[derive(Default)]
pub struct RecentUse {
    /// The size of the members that run.
    running: u64,
    average: f64,
    /// The number of its latest start, among all.
    last_start: u64,
}

impl RecentUse {
    pub fn start(&mut self, size: u64, horizon: &mut Horizon) {
        horizon.starts += 1;
        self.last_start = horizon.starts;
        self.running += size;
        self.average += horizon.charge(size);
    }

    pub fn stop(&mut self, size: u64, horizon: &Horizon) {
        self.running -= size;
        self.average = self.average_without(size, horizon);
    }

    /// Follows the horizon, by the factor that [`Horizon::advance`] gave.
    pub fn age(&mut self, decay: f64) {
        self.average = self.average * decay + self.running as f64 * (1.0 - decay);
        if self.running == 0 && self.average < NEGLIGIBLE {
            self.average = 0.0;
        }
    }

    pub fn is_none(&self) -> bool {
        self.running == 0 && self.average == 0.0
    }

    pub fn running(&self) -> u64 {
        self.running
    }

    pub fn average(&self) -> f64 {
        self.average
    }

    /// Where it would stand if members of the size `less` stopped now.
    pub fn standing(&self, weight: f64, less: u64, horizon: &Horizon) -> Standing {
        let weighted_use = (self.average_without(less, horizon) / weight).to_bits();
        Standing { weighted_use, last_start: self.last_start }
    }

    fn average_without(&self, size: u64, horizon: &Horizon) -> f64 {
        (self.average - horizon.charge(size)).max(0.0)
    }
}

#[test]
fn an_average_does_not_depend_on_how_often_the_horizon_moves() {
    let average_after = |times: &[u64]| {
        let mut horizon = Horizon::default();
        let mut used = RecentUse::default();
        for &millis in times {
            if let Some(decay) = horizon.advance(Time(millis * 1000)) {
                used.age(decay);
            }
            match millis {
                0 => used.start(1000, &mut horizon),
                10_000 => used.stop(1000, &horizon),
                _ => {}
            }
        }
        used.average()
    };
    // One half-life of running, and the horizon is one more after that.
    for times in [vec![0, 10_000, 19_000], Vec::from_iter((0..=18_000).step_by(250).chain([19_000]))] {
        assert!((average_after(&times) - 250.0).abs() < 1e-6, "{}", average_after(&times));
    }
}
