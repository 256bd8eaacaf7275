//! A job that waits for gpus or memory neither starves, nor keeps others off what it cannot use.

use std::time::Duration;

use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{Job, Waiting};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::SECOND;
use crate::rig::{Rig, job};

fn sized(cpus: f64, mebibytes: f64, gpus: f64, items: &[&str]) -> Job {
    let mut job = job(cpus, items);
    job.request.resources = Resources::new(cpus, mebibytes, gpus);
    job
}

fn starts(rig: &Rig, job: JobId) -> Vec<Duration> {
    rig.starts.iter().filter(|(member, _)| member.job == job).map(|(_, at)| *at - Time(0)).collect()
}

fn is_soon_after(time: Duration, seconds: u32) -> bool {
    (SECOND * seconds..SECOND * seconds + SECOND / 4).contains(&time)
}

#[test]
fn cpus_go_on_working_while_a_job_waits_for_a_gpu() {
    // In the first case the two share a ready queue.
    for mebibytes in [100.0, 200.0] {
        let mut rig = Rig::of_sizes(&[Resources::new(4.0, 1000.0, 1.0)]);
        let first = rig.core.submit(sized(1.0, 100.0, 1.0, &["30000"]));
        let second = rig.core.submit(sized(1.0, mebibytes, 1.0, &["1"]));
        let small = rig.core.submit(sized(1.0, 10.0, 0.0, &["100"; 2000]));
        rig.run_for(SECOND * 20);
        assert!(starts(&rig, small).len() > 590);
        assert!(
            matches!(rig.core.waiting(second), Some(Waiting::Occupied { job, resource: "gpus", .. }) if job == first)
        );
        rig.run();
        assert!(is_soon_after(starts(&rig, second)[0], 30));
    }
}

#[test]
fn others_get_only_the_memory_that_a_waiting_job_can_spare() {
    let mut rig = Rig::of_sizes(&[Resources::new(8.0, 1000.0, 0.0)]);
    let first = rig.core.submit(sized(1.0, 500.0, 0.0, &["5000"]));
    let large = rig.core.submit(sized(1.0, 800.0, 0.0, &["1"]));
    let small = rig.core.submit(sized(1.0, 100.0, 0.0, &["60000"; 5]));
    rig.run_for(SECOND);
    assert_eq!(starts(&rig, small).len(), 2);
    assert!(matches!(rig.core.waiting(large), Some(Waiting::Occupied { job, resource: "memory", .. }) if job == first));
    assert!(matches!(rig.core.waiting(small), Some(Waiting::Reserved { job, .. }) if job == large));
    rig.run();
    assert!(is_soon_after(starts(&rig, large)[0], 5));
}

#[test]
fn small_jobs_give_way_if_that_lets_the_waiting_one_start() {
    let mut rig = Rig::of_sizes(&[Resources::new(8.0, 1000.0, 0.0)]);
    rig.core.submit(sized(1.0, 500.0, 0.0, &["600000"]));
    rig.core.submit(sized(1.0, 100.0, 0.0, &["100"; 2000]));
    rig.run_for(SECOND);
    let urgent = rig.core.submit(Job { priority: -1, ..sized(1.0, 450.0, 0.0, &["1"]) });
    rig.run();
    assert!(is_soon_after(starts(&rig, urgent)[0], 1));
}

#[test]
fn a_wide_job_does_not_starve_behind_one_that_waits_for_a_gpu() {
    let mut rig = Rig::of_sizes(&[Resources::new(4.0, 1000.0, 1.0)]);
    rig.core.submit(sized(1.0, 100.0, 1.0, &["600000"]));
    rig.core.submit(sized(1.0, 200.0, 1.0, &["1"]));
    rig.core.submit(Job { priority: 1, ..sized(1.0, 10.0, 0.0, &["70", "130", "170"].repeat(500)) });
    rig.run_for(SECOND);
    let wide = rig.core.submit(sized(3.0, 10.0, 0.0, &["1"]));
    rig.run();
    assert!(is_soon_after(starts(&rig, wide)[0], 1));
}

#[test]
fn later_jobs_of_any_size_delay_the_first_by_no_more_than_a_few_of_their_members() {
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut any_job = |items: &[&str]| {
            let cpus = random.random_range(1..=4);
            let mebibytes = random.random_range(1..=8) * 100;
            sized(cpus.into(), mebibytes.into(), random.random_range(-2..=2).max(0).into(), items)
        };
        let mut rig = Rig::of_sizes(&[Resources::new(8.0, 1000.0, 2.0)]);
        rig.core.submit(any_job(&["3000"]));
        for millis in ["300", "700", "1000"] {
            rig.core.submit(any_job(&[millis; 100]));
        }
        rig.run_for(SECOND);
        let urgent = rig.core.submit(Job { priority: -1, ..any_job(&["1"]) });
        rig.run_for(SECOND * 4);
        assert_eq!(starts(&rig, urgent).len(), 1, "seed {seed}");
    }
}

fn owned_by(owner: &str, mut job: Job) -> Job {
    job.request.owner = owner.into();
    job
}

#[test]
fn a_wide_job_keeps_its_reservation_when_the_owner_who_gives_way_has_come_to_use_less() {
    let mut rig = Rig::of_sizes(&[Resources::new(8.0, 1000.0, 0.0)]);
    rig.core.submit(owned_by("bob", sized(2.0, 10.0, 0.0, &["3000000"])));
    let staggered = ["20000", "50000", "80000", "110000", "170000", "290000"].repeat(100);
    rig.core.submit(owned_by("ann", sized(1.0, 10.0, 0.0, &staggered)));
    rig.run_for(SECOND * 10);
    let wide = rig.core.submit(owned_by("bob", sized(6.0, 10.0, 0.0, &["1"])));
    rig.run_for(SECOND * 190);
    // Somebody new has promised nothing, and gets a cpu that has been cleared.
    let quick = rig.core.submit(owned_by("cy", sized(1.0, 10.0, 0.0, &["1"])));
    rig.run_for(SECOND * 100);
    assert!(is_soon_after(starts(&rig, quick)[0], 200));
    assert!(starts(&rig, wide).first().is_some_and(|start| is_soon_after(*start, 290)), "{:?}", starts(&rig, wide));
}

#[test]
fn a_job_that_waits_for_a_drained_host_lets_the_next_reserve_another() {
    let mut rig = Rig::of_sizes(&[Resources::new(4.0, 1000.0, 0.0), Resources::new(1.0, 4000.0, 0.0)]);
    rig.core.submit(Job { priority: 1, ..sized(1.0, 10.0, 0.0, &["70", "130", "170"].repeat(500)) });
    rig.run_for(SECOND / 2);
    let small = rig.core.agents().into_iter().find(|agent| agent.cpus == 1.0).unwrap();
    rig.core.set_drained([small.id].into());
    rig.core.submit(sized(1.0, 2000.0, 0.0, &["1"]));
    rig.run_for(SECOND / 2);
    let wide = rig.core.submit(sized(4.0, 10.0, 0.0, &["1"]));
    rig.run_for(SECOND);
    assert_eq!(starts(&rig, wide).len(), 1);
}

#[test]
fn gpus_stay_busy_beside_another_owners_cpu_work() {
    let mut rig = Rig::of_sizes(&[Resources::new(8.0, 1000.0, 2.0)]);
    rig.core.submit(owned_by("ann", sized(1.0, 10.0, 0.0, &["1100", "1300", "1700"].repeat(500))));
    let training = rig.core.submit(owned_by("bob", sized(1.0, 10.0, 1.0, &["5000"; 100])));
    rig.run_for(SECOND * 99);
    assert!(starts(&rig, training).len() >= 39, "{:?}", starts(&rig, training));
}
