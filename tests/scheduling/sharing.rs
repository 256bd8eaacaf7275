//! Fair turns between owners and between named queues.

use std::time::Duration;

use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{Items, Job, Rule};

use crate::SECOND;
use crate::rig::{Rig, job};

/// So many members of this size, which each take `millis`.
fn array(owner: &str, queue: &str, cpus: f64, count: u32, millis: i64) -> Job {
    let mut job = Job { items: Items::Range { first: millis, step: 0, count, width: 0 }, ..job(cpus, &[]) };
    job.request.owner = owner.into();
    job.request.queue = queue.into();
    job
}

fn starts_since(rig: &Rig, id: JobId, since: Time) -> impl Iterator<Item = Time> {
    rig.starts.iter().filter(move |(member, at)| member.job == id && *at >= since).map(|(_, at)| *at)
}

/// How many members of the first job start for each of the second, once they have settled.
fn ratio(rig: &mut Rig, jobs: [Job; 2]) -> f64 {
    let ids = jobs.map(|job| rig.core.submit(job));
    let settled = rig.run_for(5 * SECOND);
    rig.run_for(40 * SECOND);
    let [first, second] = ids.map(|id| starts_since(rig, id, settled).count() as f64);
    first / second
}

#[test]
fn a_new_owner_starts_at_once_behind_short_members_whatever_its_size_and_queue() {
    for cap in [None, Some(3)] {
        for (queue, cpus) in [("default", 1.0), ("default", 0.5), ("default", 2.0), ("other", 1.0), ("other", 2.0)] {
            let mut rig = Rig::new(&[2.0, 2.0]);
            rig.core.set_rule("default", Rule { cap, ..Rule::default() });
            rig.core.submit(array("ann", "default", 1.0, 100_000, 1));
            let submitted = rig.run_for(SECOND);
            let late = rig.core.submit(array("bob", queue, cpus, 1, 1));
            rig.run_for(SECOND / 4);
            assert_eq!(starts_since(&rig, late, submitted).count(), 1, "{cap:?}, {queue}, {cpus}");
        }
    }
}

#[test]
fn behind_long_members_a_new_owner_gets_the_next_free_slot() {
    for cpus in [1.0, 0.5] {
        let mut rig = Rig::new(&[1.0; 3]);
        let mut early = job(1.0, &[&["8000", "8000", "3000"][..], &["8000"; 20]].concat());
        early.request.owner = "ann".into();
        rig.core.submit(early);
        let submitted = rig.run_for(SECOND);
        let late = rig.core.submit(array("bob", "default", cpus, 1, 1));
        rig.run_for(2 * SECOND + SECOND / 10);
        assert_eq!(starts_since(&rig, late, submitted).count(), 1, "{cpus}");
    }
}

#[test]
fn a_job_that_waits_for_a_large_host_does_not_stop_the_others_turns() {
    let mut rig = Rig::new(&[4.0, 1.0]);
    rig.core.submit(array("cy", "default", 4.0, 2, 600_000));
    rig.run_for(SECOND);
    rig.core.submit(array("ann", "default", 1.0, 100_000, 1));
    rig.core.submit(Job { priority: -1, ..array("di", "default", 4.0, 1, 1) });
    let submitted = rig.run_for(SECOND);
    let late = rig.core.submit(array("bob", "default", 1.0, 1, 1));
    rig.run_for(SECOND / 4);
    assert_eq!(starts_since(&rig, late, submitted).count(), 1);
}

#[test]
fn queues_share_by_weight_on_any_number_of_slots() {
    for slots in [1.0, 2.0, 8.0] {
        for millis in [10, 300] {
            let mut rig = Rig::new(&[slots]);
            rig.core.set_rule("heavy", Rule { weight: 3.0, ..Rule::default() });
            let ratio = ratio(&mut rig, ["heavy", "light"].map(|queue| array("ann", queue, 1.0, 100_000, millis)));
            assert!((2.6..3.4).contains(&ratio), "{ratio} on {slots} slots, with members of {millis} ms");
        }
    }
}

#[test]
fn owners_share_by_the_length_and_the_size_of_their_members() {
    let other = || array("bob", "default", 1.0, 100_000, 400);
    let shorter = ratio(&mut Rig::new(&[4.0]), [array("ann", "default", 1.0, 100_000, 100), other()]);
    assert!((3.5..4.5).contains(&shorter), "{shorter}");
    let larger = ratio(&mut Rig::new(&[4.0, 4.0]), [array("ann", "default", 2.0, 100_000, 400), other()]);
    assert!((0.4..0.6).contains(&larger), "{larger}");
}

#[test]
fn sharing_costs_no_throughput_and_no_new_leases() {
    let mut rig = Rig::new(&[2.0]);
    rig.core.submit(array("ann", "default", 1.0, 5000, 1));
    rig.core.submit(array("bob", "default", 1.0, 4000, 1));
    for number in 0..1000 {
        rig.core.submit(array(&number.to_string(), &number.to_string(), 1.0, 1, 1));
    }
    assert!(rig.run() < 5 * SECOND + SECOND / 2);
    assert_eq!((rig.verdicts.len(), rig.leases_opened), (10_000, 2));
}

#[test]
fn priority_comes_before_turns_and_each_owner_keeps_their_order() {
    let mut rig = Rig::new(&[1.0]);
    let jobs = [("ann", 0, 1.0), ("ann", 0, 0.6), ("ann", 0, 1.0), ("bob", 0, 0.7), ("bob", 0, 1.0), ("ann", -1, 1.0)];
    for (owner, priority, cpus) in jobs {
        rig.core.submit(Job { priority, ..array(owner, "default", cpus, 1, 20_000) });
    }
    rig.run();
    assert_eq!(Vec::from_iter(rig.starts.iter().map(|(member, _)| member.job.0)), [6, 4, 1, 5, 2, 3]);
}

#[test]
fn owners_whose_use_is_forgotten_go_in_a_round() {
    let mut rig = Rig::new(&[1.0]);
    for owner in ["ann", "bob", "cy"] {
        rig.core.submit(array(owner, "default", 1.0, 2, 500_000));
    }
    rig.run();
    assert_eq!(Vec::from_iter(rig.starts.iter().map(|(member, _)| member.job.0)), [1, 2, 3, 1, 2, 3]);
}

#[test]
fn use_outlasts_its_job_for_a_while() {
    for (pause, first) in [(5 * SECOND, "bob"), (Duration::from_secs(300), "ann")] {
        let mut rig = Rig::new(&[1.0]);
        rig.core.submit(array("ann", "default", 1.0, 1, 1000));
        rig.run_for(pause);
        // Use ages in a round.
        rig.run_for(SECOND);
        let ids = ["ann", "bob"].map(|owner| (rig.core.submit(array(owner, "default", 1.0, 1, 1000)), owner));
        rig.run();
        assert!(ids.contains(&(rig.starts[1].0.job, first)), "{pause:?}");
        rig.core.check_invariants().unwrap();
    }
}
