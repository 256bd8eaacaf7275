//! Hides a restart from a workload. A pure state machine.
//!
//! A workload that begins again adds the same members as before, but perhaps in another order. So each is recognised
//! by its item, and a stored result is held back until its member has been added again.

use anagrammer_proto::workload::StepResult;
use rustc_hash::FxHashMap;

/// Translates between one step's members as the server numbers them and as the workload does.
#[derive(Default)]
pub struct Replay {
    /// The stored items that the workload has not added again, with their indexes on the server.
    unclaimed: FxHashMap<String, u32>,
    /// The workload's index for each of the server's.
    indexes: Vec<Option<u32>>,
    /// Results of unclaimed members, by their indexes on the server.
    held: FxHashMap<u32, StepResult>,
    added: u32,
    unsent: Vec<String>,
}

impl Replay {
    /// For a step that has these items on the server.
    pub fn new(stored: Vec<String>) -> Replay {
        let indexes = vec![None; stored.len()];
        Replay { unclaimed: stored.into_iter().zip(0..).collect(), indexes, ..Replay::default() }
    }

    /// For a step that comes with its one member.
    pub fn of_one_member() -> Replay {
        Replay { indexes: vec![Some(0)], added: 1, ..Replay::default() }
    }

    /// Takes the workload's next member. Gives its result, if that has come already.
    pub fn add(&mut self, item: &str) -> Option<StepResult> {
        let index = self.added;
        self.added += 1;
        let Some(stored) = self.unclaimed.remove(item) else {
            self.indexes.push(Some(index));
            self.unsent.push(item.into());
            return None;
        };
        self.indexes[stored as usize] = Some(index);
        let held = self.held.remove(&stored)?;
        self.receive(held)
    }

    /// Takes a result from the server. Gives it back with the workload's index, unless it must wait.
    pub fn receive(&mut self, mut result: StepResult) -> Option<StepResult> {
        let stored = result.member.index;
        let Some(index) = self.indexes.get(stored as usize).copied().flatten() else {
            self.held.insert(stored, result);
            return None;
        };
        result.member.index = index;
        Some(result)
    }

    /// The items that the server lacks, after the index that the first of them will have there.
    pub fn take_unsent(&mut self) -> (u32, Vec<String>) {
        let first = self.indexes.len() - self.unsent.len();
        (first as u32, std::mem::take(&mut self.unsent))
    }
}

#[test]
fn each_member_gets_its_own_result_once_in_whatever_order_it_is_added_again() {
    use anagrammer_proto::job::{JobId, Json, Member};
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    for _ in 0..200 {
        let mut items = Vec::from_iter((0..12).map(|number| number.to_string()));
        let mut on_server = items[..random.random_range(0..=12)].to_vec();
        let mut replay = Replay::new(on_server.clone());
        items.shuffle(&mut random);
        let mut added = 0;
        let mut reported = 0;
        let mut results = Vec::new();
        while added < items.len() || reported < on_server.len() {
            if added < items.len() && random.random() {
                results.extend(replay.add(&items[added]));
                added += 1;
                let (first, unsent) = replay.take_unsent();
                assert_eq!(first as usize, on_server.len());
                on_server.extend(unsent);
            } else if let Some(item) = on_server.get(reported) {
                let member = Member::new(JobId(1), reported as u32);
                results.extend(replay.receive(StepResult { member, succeeded: true, report: Json::of(item) }));
                reported += 1;
            }
        }
        assert_eq!(on_server.len(), items.len(), "a stored member was added a second time");
        results.sort_by_key(|result| result.member.index);
        assert_eq!(Vec::from_iter(results.iter().map(|result| result.report.parse::<String>().unwrap())), items);
    }
}
