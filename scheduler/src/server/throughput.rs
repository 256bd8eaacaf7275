//! How many members have finished in each of the last seconds.

use std::collections::BTreeMap;

use anagrammer_proto::time::Time;

const SECONDS: u64 = 120;

#[derive(Default)]
pub struct Throughput(BTreeMap<u64, u64>);

fn this_second() -> u64 {
    Time::now().as_secs_f64() as u64
}

impl Throughput {
    pub fn count(&mut self, members: u64) {
        *self.0.entry(this_second()).or_default() += members;
        if self.0.len() as u64 > SECONDS + 1 {
            self.0.pop_first();
        }
    }

    /// Oldest first, without the second that is under way.
    pub fn samples(&self) -> Vec<u64> {
        let now = this_second();
        (now - SECONDS..now).map(|second| self.0.get(&second).copied().unwrap_or(0)).collect()
    }
}
