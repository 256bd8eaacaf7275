//! The store by itself.

use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_scheduler::core::{Archive, Attempt, Items, Job, Record, Verdict};
use anagrammer_scheduler::store::Store;

use crate::rig::job;

#[test]
fn a_large_array_is_gone_at_once_and_pruned_in_slices() {
    let (id, count) = (JobId(1), 200_000);
    let mut store = Store::in_memory().unwrap();
    let array = Job { items: Items::Range { first: 1, step: 1, count, width: 0 }, ..job(1.0, &[]) };
    store.commit(&[], vec![vec![array.into()]]).unwrap().remove(0).unwrap();
    let success = |index| {
        Record::Attempted(Attempt {
            member: Member::new(id, index),
            agent_info: Default::default(),
            verdict: Verdict::Ran(Outcome::Succeeded(Json::of(&()))),
            last: true,
            retry_counts: Default::default(),
            retry_at: None,
        })
    };
    store.record(&Vec::from_iter((0..count).map(success).chain([Record::Ended(id, State::Succeeded)]))).unwrap();

    assert_eq!(store.expired_jobs(Duration::ZERO, |_| true).unwrap(), []);
    assert_eq!(store.expired_jobs(Duration::ZERO, |_| false).unwrap(), [id]);
    assert_eq!(store.prune_jobs(&[id]).unwrap(), (vec![], true));
    assert_eq!(store.state(id).unwrap(), None);
    let mut slices = std::iter::repeat_with(|| store.prune_jobs(&[]).unwrap()).take(count as usize);
    assert_eq!(slices.find(|(gone, _)| !gone.is_empty()).unwrap().0, [id]);
}
