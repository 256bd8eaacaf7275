//! Amounts of cpu, memory and gpus.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::{Deserialize, Serialize};

/// An amount of cpus, of memory and of gpus. Each is kept in thousandths, as Mesos rounds them, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resources([u64; 3]);

impl Resources {
    /// Mesos's names for the amounts. Memory is in MiB.
    pub const NAMES: [&str; 3] = ["cpus", "mem", "gpus"];
    /// Nothing of any resource.
    pub const NONE: Resources = Resources([0; 3]);

    /// So many cpus, MiB of memory and gpus, each rounded to a thousandth.
    pub const fn new(cpus: f64, mem: f64, gpus: f64) -> Resources {
        Resources([thousandths(cpus), thousandths(mem), thousandths(gpus)])
    }

    /// So much of one resource, or `None` if it is not one that we count.
    pub fn named(name: &str, amount: f64) -> Option<Resources> {
        let mut amounts = [0; 3];
        amounts[Self::NAMES.iter().position(|known| *known == name)?] = thousandths(amount);
        Some(Resources(amounts))
    }

    /// The amounts in the order of [`Self::NAMES`].
    pub fn amounts(self) -> [f64; 3] {
        self.0.map(|amount| amount as f64 / 1000.0)
    }

    /// The memory alone.
    pub fn mebibytes(self) -> f64 {
        self.amounts()[1]
    }

    /// The same cpus and gpus, with this much memory.
    pub fn with_mebibytes(mut self, mem: f64) -> Resources {
        self.0[1] = thousandths(mem);
        self
    }

    /// The amounts in thousandths, in the order of [`Self::NAMES`].
    pub fn thousandths(self) -> [u64; 3] {
        self.0
    }

    /// The inverse of [`Self::thousandths`].
    pub fn from_thousandths(amounts: [u64; 3]) -> Resources {
        Resources(amounts)
    }

    /// How many whole gpus it has.
    pub fn whole_gpus(self) -> usize {
        (self.0[2] / 1000) as usize
    }

    /// Whether it has neither memory nor gpus.
    pub fn is_only_cpus(self) -> bool {
        self.0[1..] == [0, 0]
    }

    /// A key that sorts by gpus, then by memory, then by cpus.
    pub fn scarcest_first(self) -> [u64; 3] {
        let [cpus, mem, gpus] = self.0;
        [gpus, mem, cpus]
    }

    /// Whether no amount is larger than the same one of `room`.
    pub fn fits_in(self, room: Resources) -> bool {
        self - room == Self::NONE
    }

    /// The smaller of each amount.
    pub fn min(self, other: Resources) -> Resources {
        self.combine(other, u64::min)
    }

    /// The larger of each amount.
    pub fn max(self, other: Resources) -> Resources {
        self.combine(other, u64::max)
    }

    /// So many times as much.
    pub fn times(self, count: u64) -> Resources {
        Resources(self.0.map(|amount| amount.saturating_mul(count)))
    }

    /// How many of these fit in `room`.
    pub fn count_in(self, room: Resources) -> u64 {
        let counts = self.0.into_iter().zip(room.0).filter_map(|(each, room)| room.checked_div(each));
        counts.min().unwrap_or(u64::MAX)
    }

    fn combine(self, other: Resources, operation: fn(u64, u64) -> u64) -> Resources {
        Resources(std::array::from_fn(|at| operation(self.0[at], other.0[at])))
    }
}

const fn thousandths(amount: f64) -> u64 {
    (amount * 1000.0).round() as u64
}

impl Add for Resources {
    type Output = Resources;

    fn add(self, other: Resources) -> Resources {
        self.combine(other, u64::saturating_add)
    }
}

/// Each amount stops at zero, so `wanted - offered` is what is missing.
impl Sub for Resources {
    type Output = Resources;

    fn sub(self, other: Resources) -> Resources {
        self.combine(other, u64::saturating_sub)
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Resources) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Resources) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Resources>>(parts: I) -> Resources {
        parts.fold(Self::NONE, Add::add)
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [cpus, mem, gpus] = self.amounts();
        if gpus > 0.0 {
            write!(f, "{cpus} cpus, {mem} MiB and {gpus} gpus")
        } else {
            write!(f, "{cpus} cpus and {mem} MiB")
        }
    }
}
