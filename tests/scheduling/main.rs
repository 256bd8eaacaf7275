//! The core and the lease loop together, in virtual time.

#![allow(clippy::restriction, reason = "a test fails by panicking")]

mod calls;
mod cluster_model;
mod content_store;
mod limits;
mod links;
mod new_job;
mod open_ended;
mod pilots;
mod reservations;
mod rig;
mod session;
mod sharing;
mod store;
mod trouble;
mod updates;

use std::time::Duration;

use anagrammer_proto::job::Member;
use anagrammer_scheduler::core::{Items, Job, Verdict, Waiting};
use rig::{Rig, job};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn members_start_in_order_of_priority_then_arrival_whatever_their_size() {
    let mut rig = Rig::new(&[2.0]);
    let jobs =
        [job(1.0, &["300"; 3]), job(2.0, &["300"]), job(0.5, &["300"; 2]), Job { priority: -1, ..job(1.0, &["300"]) }];
    let [a, b, c, urgent] = jobs.map(|job| rig.core.submit(job));
    rig.run();
    assert_eq!(rig.starts.iter().map(|(member, _)| member.job).collect::<Vec<_>>(), [urgent, a, a, a, b, c, c]);
}

#[test]
fn short_members_travel_in_batches_on_few_leases() {
    let mut rig = Rig::new(&[2.0]);
    rig.core.submit(job(1.0, &["1"; 10_000]));
    assert!(rig.run() < SECOND * 5 + SECOND / 10);
    assert_eq!((rig.verdicts.len(), rig.starts.len(), rig.leases_opened), (10_000, 10_000, 2));
    assert!(rig.messages < 1500, "{} messages", rig.messages);
}

#[test]
fn long_members_that_were_sent_ahead_are_shared_out() {
    let mut rig = Rig::new(&[4.0]);
    rig.core.submit(job(1.0, &[&["1"; 200][..], &["2000"; 4]].concat()));
    assert!(rig.run() < SECOND * 2 + SECOND / 4);
}

#[test]
fn a_lease_ends_when_its_term_is_up() {
    let mut rig = Rig::new(&[1.0]);
    rig.core.submit(job(1.0, &["100"; 250]));
    rig.run();
    assert_eq!((rig.leases_opened, rig.starts.len()), (3, 250));
}

#[test]
fn a_job_that_fits_nowhere_blocks_nobody_and_says_why() {
    let mut rig = Rig::new(&[2.0, 2.0]);
    let huge = rig.core.submit(job(3.0, &["1"]));
    rig.core.submit(job(1.0, &["100"; 40]));
    assert!(rig.run() < SECOND + SECOND / 10);
    assert_eq!(rig.verdicts.len(), 40);
    assert!(matches!(rig.core.waiting(huge), Some(Waiting::TooLarge { .. })));
}

#[test]
fn small_jobs_do_not_starve_a_large_one() {
    let mut rig = Rig::new(&[2.0, 2.0]);
    rig.core.submit(job(1.0, &["70", "130", "170"].repeat(200)));
    let submitted = rig.run_for(SECOND);
    let large = rig.core.submit(Job { priority: -1, ..job(2.0, &["1"]) });
    rig.run();
    let (_, started) = rig.starts.iter().find(|(member, _)| member.job == large).unwrap();
    assert!(*started - submitted < SECOND / 4);
}

#[test]
fn a_member_that_kills_executors_spares_its_neighbours() {
    let mut rig = Rig::new(&[4.0]);
    let id = rig.core.submit(job(1.0, &["5000", "crash", "5000", "5000", "1"]));
    rig.run();
    let lost: Vec<_> =
        rig.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Lost(_))).map(|(m, _)| *m).collect();
    assert_eq!((lost, rig.verdicts.len()), (vec![Member::new(id, 1)], 5));
    assert_eq!(rig.starts.iter().filter(|(member, _)| member.index == 1).count(), 5);
}

#[test]
fn nothing_is_launched_before_it_is_stored() {
    let mut rig = Rig::new(&[1.0]);
    rig.store_takes = SECOND;
    rig.core.submit(job(1.0, &["1"]));
    rig.run();
    assert!(rig.starts[0].1.0 >= 1_000_000);
}

#[test]
fn an_array_of_billions_is_queued_as_a_range() {
    let mut rig = Rig::new(&[1.0]);
    rig.core.submit(Job { items: Items::Range { first: 100, step: 0, count: u32::MAX, width: 0 }, ..job(1.0, &[]) });
    rig.run_for(SECOND);
    assert_eq!(rig.verdicts.len(), 9);
}

#[test]
fn with_no_work_it_suppresses_and_retires_its_executors() {
    let mut rig = Rig::new(&[1.0]);
    rig.core.submit(job(1.0, &["1"]));
    rig.run();
    assert!(!rig.wants_offers && rig.executors.is_empty() && rig.core.lease_count() == 0);
}
