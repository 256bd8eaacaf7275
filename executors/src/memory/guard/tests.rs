//! The bounds that the simulation does not have, or cannot aim at.

use anagrammer_proto::job::JobId;

use super::*;

/// The positions of those that are stopped, of members that each ask for 128 MiB.
fn stopped(guard: &mut Guard, uses: &[u64], around: Surroundings) -> Vec<u64> {
    let weight = |(lease, &used)| {
        let reading = Reading { lease: LeaseId(lease), member: Member::new(JobId(1), 0), used };
        Weight { reading, request: 128 }
    };
    let decision = guard.weigh((0..).zip(uses).map(weight), around, Time(1));
    decision.evictions.iter().map(|eviction| eviction.lease.0).collect()
}

fn guard(capacity: u64) -> Guard {
    Guard { capacity, ..Guard::new() }
}

#[test]
fn members_within_their_requests_fill_a_host_and_are_not_stopped() {
    let mut guard = guard(1024);
    assert!(stopped(&mut guard, &[128; 8], Surroundings::default()).is_empty());
    assert!(guard.poll(Time(1)).unwrap().is_full);
    guard.remove(LeaseId(0), Time(2));
    assert!(!guard.poll(Time(2)).unwrap().is_full);
}

#[test]
fn other_programs_shrink_the_room_but_not_to_nothing() {
    let crowded = Surroundings { machine: Some(MachineMemory { total: 8000, available: 100 }), container_limit: None };
    assert!(stopped(&mut guard(8000), &[30; 8], crowded).is_empty());
    assert!(stopped(&mut guard(8000), &[3000], crowded).is_empty());
    let mut guard = guard(8000);
    assert_eq!(stopped(&mut guard, &[900, 1000, 800], crowded), [1]);
    // Its pages are not free yet.
    assert!(stopped(&mut guard, &[900, 0, 800], crowded).is_empty());
}

#[test]
fn a_container_stops_a_lone_member_only_if_the_host_has_more() {
    let contained = Surroundings { machine: None, container_limit: Some(160) };
    assert_eq!(stopped(&mut guard(1024), &[150], contained), [0]);
    assert!(stopped(&mut guard(160), &[150], contained).is_empty());
}

#[test]
fn of_two_executors_the_one_with_the_worst_member_stops_it() {
    for (theirs, expected) in [(600, vec![]), (490, vec![0])] {
        let mut guard = guard(1024);
        stopped(&mut guard, &[500], Surroundings::default());
        guard.poll(Time(1)).unwrap();
        let excess = theirs - 128;
        guard.set_neighbours(MemoryUse { used: theirs, excess, worst_excess: excess, is_full: false });
        assert_eq!(stopped(&mut guard, &[500], Surroundings::default()), expected);
    }
}
