//! Numbers a job's running members from 1, so that each can pick a device or a port that no other has.

use std::collections::{BTreeSet, HashMap};

use anagrammer_proto::job::JobId;
use parking_lot::Mutex;

/// The numbers of each job that has members running in this executor.
#[derive(Default)]
pub struct SlotNumbers(Mutex<HashMap<JobId, Numbers>>);

#[derive(Default)]
struct Numbers {
    highest: u32,
    /// Those up to `highest` that no member has.
    free: BTreeSet<u32>,
}

/// A member's number, which is free again when this is dropped.
pub struct SlotNumber<'a> {
    pub number: u32,
    job: JobId,
    all: &'a SlotNumbers,
}

impl SlotNumbers {
    /// The lowest number that no running member of the job has.
    pub fn take(&self, job: JobId) -> SlotNumber<'_> {
        let mut jobs = self.0.lock();
        let numbers = jobs.entry(job).or_default();
        let number = numbers.free.pop_first().unwrap_or(numbers.highest + 1);
        numbers.highest = numbers.highest.max(number);
        SlotNumber { number, job, all: self }
    }
}

impl Drop for SlotNumber<'_> {
    fn drop(&mut self) {
        let mut jobs = self.all.0.lock();
        let numbers = jobs.entry(self.job).or_default();
        numbers.free.insert(self.number);
        if numbers.free.len() == numbers.highest as usize {
            jobs.remove(&self.job);
        }
    }
}

#[test]
fn each_job_reuses_its_lowest_free_number() {
    let all = SlotNumbers::default();
    let [first, second, third] = [(); 3].map(|()| all.take(JobId(1)));
    assert_eq!([first.number, second.number, third.number, all.take(JobId(2)).number], [1, 2, 3, 1]);
    drop((second, first));
    assert_eq!(all.take(JobId(1)).number, 1);
    drop(third);
    assert!(all.0.lock().is_empty());
}
