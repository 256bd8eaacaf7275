//! Jobs of calls: needs between their members, withdrawal, and the limit that a pool's jobs share.
//!
//! The rig takes a call's number for its milliseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anagrammer_proto::call::{Call, Input};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_scheduler::core::{Job, Limits, List, Waiting};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::SECOND;
use crate::rig::{Rig, job};

fn open(rig: &mut Rig, limits: Limits) -> JobId {
    rig.core.submit(Job { is_open_ended: true, has_calls: true, limits, ..job(1.0, &[]) })
}

fn call(rig: &mut Rig, job: JobId, millis: u64, needs: &[Member]) -> Member {
    let member = Member::new(job, rig.core.member_count(job).unwrap());
    let call = Call { number: millis, inputs: needs.iter().copied().map(Input::Result).collect() };
    rig.core.append(job, List::from_iter([call.to_string()])).unwrap();
    member
}

#[test]
fn a_call_that_waits_for_another_holds_up_no_others_and_says_why() {
    let mut rig = Rig::new(&[2.0]);
    let [slow, quick] = [(); 2].map(|()| open(&mut rig, Limits::default()));
    let first = call(&mut rig, slow, 5000, &[]);
    let waiting = call(&mut rig, quick, 1, &[first]);
    let free = call(&mut rig, quick, 1, &[]);
    rig.run_for(SECOND);
    assert_eq!(Vec::from_iter(rig.verdicts.keys().copied()), [free]);
    assert!(matches!(rig.core.waiting(quick), Some(Waiting::Calls)));
    rig.run();
    assert!(rig.verdicts.contains_key(&waiting));
}

#[test]
fn in_random_pools_each_call_runs_once_after_its_needs_and_within_the_shared_limit() {
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut rig = Rig::new(&[2.0, 2.0]);
        let max_running = random.random_bool(0.5).then(|| random.random_range(1..4));
        let first = open(&mut rig, Limits { max_running, ..Limits::default() });
        let shared = Limits { max_running, shared_with: max_running.map(|_| first), ..Limits::default() };
        let jobs = [first, open(&mut rig, shared), open(&mut rig, shared)];
        let mut calls: BTreeMap<Member, (Duration, Vec<Member>)> = BTreeMap::new();
        let mut withdrawn = BTreeSet::new();
        for _ in 0..60 {
            let known = Vec::from_iter(calls.keys().copied());
            let count = random.random_range(0..3);
            let needs = Vec::from_iter((0..count).filter_map(|_| known.choose(&mut random).copied()));
            let millis = *[1, 1, 20, 300].choose(&mut random).unwrap();
            let member = call(&mut rig, *jobs.choose(&mut random).unwrap(), millis, &needs);
            calls.insert(member, (Duration::from_millis(millis), needs));
            if let Some(Member { job, index }) = known.choose(&mut random).filter(|_| random.random_bool(0.2)) {
                let dropped = rig.core.withdraw(*job, *index..index + 1).into_iter().flatten();
                withdrawn.extend(dropped.map(|index| Member::new(*job, index)));
            }
            rig.run_for(Duration::from_millis(random.random_range(1..30)));
            rig.core.check_invariants().unwrap();
        }
        jobs.into_iter().for_each(|job| rig.core.seal(job));
        rig.run();

        let starts = BTreeMap::from_iter(rig.starts.iter().copied());
        let end_of = |member: &Member| starts[member] + calls[member].0;
        assert_eq!((rig.endings.len(), starts.len()), (jobs.len(), rig.starts.len()), "seed {seed}");
        for (member, (_, needs)) in &calls {
            assert_ne!(starts.contains_key(member), withdrawn.contains(member), "seed {seed}: {member:?}");
            let Some(start) = starts.get(member) else { continue };
            assert!(needs.iter().all(|need| withdrawn.contains(need) || end_of(need) <= *start), "seed {seed}");
            let running = starts.iter().filter(|(other, began)| *began <= start && *start < end_of(other)).count();
            assert!(running <= max_running.unwrap_or(4) as usize, "seed {seed}");
        }
    }
}
