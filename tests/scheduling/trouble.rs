//! Hosts that cannot do the work, and what it costs to have many kinds of job waiting.

use std::time::Duration;

use anagrammer_proto::job::{Member, Outcome};
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{MAX_HOST_FAULTS, Rule, Verdict, Waiting};

use crate::rig::{Flaw, Rig, job};

fn successes(rig: &Rig) -> usize {
    rig.verdicts.values().filter(|verdict| matches!(verdict, Verdict::Ran(Outcome::Succeeded(_)))).count()
}

#[test]
fn a_sick_host_fails_nothing_however_long_the_other_is_busy() {
    let mut rig = Rig::new(&[2.0, 1.0]);
    rig.flaws.insert("0".into(), Flaw::Sick);
    rig.core.submit(job(1.0, &["1000000"; 3]));
    rig.run();
    assert_eq!(successes(&rig), 3);
    assert!(rig.starts.len() < 300, "the sick host was tried {} times", rig.starts.len());
}

#[test]
fn with_only_a_sick_host_a_member_waits_says_why_and_is_given_up_in_the_end() {
    let mut rig = Rig::new(&[1.0]);
    rig.flaws.insert("0".into(), Flaw::Sick);
    let id = rig.core.submit(job(1.0, &["1"]));
    rig.run_for(Duration::from_secs(20));
    assert!(matches!(rig.core.waiting(id), Some(Waiting::HostTrouble(_))));
    rig.run();
    assert_eq!((rig.starts.len(), rig.verdicts.len()), (MAX_HOST_FAULTS as usize, 1));
}

#[test]
fn many_sick_hosts_do_not_use_up_a_budget_any_sooner() {
    let mut rig = Rig::new(&[1.0; 20]);
    rig.flaws.extend((0..20).map(|agent| (agent.to_string().into(), Flaw::Sick)));
    rig.core.submit(job(1.0, &["1"]));
    rig.run_for(Duration::from_secs(60));
    rig.flaws.clear();
    rig.run();
    assert_eq!(successes(&rig), 1);
}

#[test]
fn a_host_that_is_well_again_gets_work_again() {
    let mut rig = Rig::new(&[1.0]);
    rig.flaws.insert("0".into(), Flaw::Sick);
    rig.core.submit(job(1.0, &["1"; 100]));
    rig.run_for(Duration::from_secs(20));
    rig.flaws.clear();
    rig.run();
    assert_eq!(successes(&rig), 100);
}

#[test]
fn a_program_that_no_host_has_fails_even_if_trying_them_all_takes_long() {
    let mut rig = Rig::new(&[1.0; 30]);
    rig.flaws.extend((0..30).map(|agent| (agent.to_string().into(), Flaw::LacksProgram)));
    rig.core.submit(job(1.0, &["1"]));
    rig.run();
    assert_eq!((rig.starts.len(), rig.verdicts.len()), (30, 1));
}

#[test]
fn a_program_that_cannot_start_does_not_wait_for_ever_for_a_host_that_is_never_offered() {
    let mut rig = Rig::new(&[1.0, 1.0]);
    rig.core.submit(job(1.0, &["1"]));
    rig.run();
    rig.give_away(1);
    rig.flaws.insert("0".into(), Flaw::LacksProgram);
    rig.core.submit(job(1.0, &["1"]));
    rig.run_for(Duration::from_secs(600));
    assert_eq!(rig.verdicts.len(), 1);
    rig.run_for(Duration::from_secs(120));
    assert_eq!(rig.verdicts.len(), 2);
}

#[test]
fn a_frozen_executor_is_given_up_and_a_slow_member_is_not() {
    let mut rig = Rig::new(&[1.0]);
    rig.core.submit(job(1.0, &["600000"]));
    rig.run_for(Duration::from_secs(300));
    assert_eq!(rig.starts.len(), 1);
    rig.freeze_executors();
    rig.run_for(Duration::from_secs(31));
    assert_eq!(rig.starts.len(), 2);
}

#[test]
fn jobs_of_many_sizes_and_queues_start_in_order() {
    let mut rig = Rig::new(&[2.0]);
    rig.core.set_rule("paused", Rule { paused: true, ..Rule::default() });
    let mut expected = Vec::new();
    for number in 0..300 {
        let mut job = job(1.0, &["5"]);
        job.request.resources = Resources::new(if number % 10 == 3 { 9.0 } else { 1.0 }, f64::from(number + 1), 0.0);
        job.request.queue = if number % 10 == 7 { "paused".into() } else { format!("queue {}", number % 50).into() };
        let id = rig.core.submit(job);
        expected.extend((![3, 7].contains(&(number % 10))).then_some(id));
    }
    rig.run();
    assert_eq!(Vec::from_iter(rig.starts.iter().map(|(member, _)| member.job)), expected);
    rig.core.check_invariants().unwrap();
}

#[test]
fn a_spec_is_sent_to_a_lease_once() {
    let mut rig = Rig::new(&[1.0]);
    rig.core.submit(job(1.0, &["100"; 50]));
    rig.run();
    assert_eq!((rig.starts.len(), rig.specs_resent), (50, 0));
}

#[test]
fn a_container_that_is_out_of_memory_costs_a_neighbour_one_loss_and_sizes_up_the_member_to_blame() {
    let mut rig = Rig::new(&[2.0]);
    let id = rig.core.submit(job(1.0, &["5000", "outgrow"]));
    rig.run();
    let starts = |index| rig.starts.iter().filter(|(member, _)| *member == Member::new(id, index)).count();
    assert_eq!((successes(&rig), starts(0), starts(1)), (2, 2, 3));
}
