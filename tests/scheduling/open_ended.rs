//! What a workload asks of the core: open-ended jobs, children, and a driver that needs no resources.

use anagrammer_proto::api::State;
use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{Conflict, Job, List, Progress, Rule, Waiting};

use crate::SECOND;
use crate::rig::{Rig, job};

const DRIVERS: &str = "drivers";

fn driver(millis: &str) -> Job {
    let mut driver = job(0.0, &[millis]);
    driver.request.resources = Resources::NONE;
    driver.request.queue = DRIVERS.into();
    driver
}

fn step(parent: JobId, items: &[&str]) -> Job {
    Job { is_open_ended: true, parent: Some(parent), ..job(1.0, items) }
}

#[test]
fn an_open_ended_job_wants_no_offers_between_appends_and_ends_when_sealed() {
    let mut rig = Rig::new(&[1.0]);
    let id = rig.core.submit(Job { is_open_ended: true, ..job(1.0, &[]) });
    for expected in [2, 4] {
        rig.core.append(id, List::from_iter(["1", "2"])).unwrap();
        rig.run();
        assert_eq!(rig.verdicts.len(), expected);
        assert!(rig.endings.is_empty() && !rig.wants_offers && rig.executors.is_empty());
    }
    rig.core.seal(id);
    assert_eq!(rig.core.append(id, List::from_iter(["1"])), Err(Conflict::Sealed(id)));
    rig.run();
    assert_eq!(rig.endings[&id], State::Succeeded);
}

#[test]
fn children_are_cancelled_when_their_parent_ends_or_is_stopped_or_is_gone() {
    let mut rig = Rig::new(&[4.0]);
    let ending = rig.core.submit(driver("500"));
    let stopped = rig.core.submit(driver("60000"));
    let children = [ending, stopped].map(|parent| rig.core.submit(step(parent, &["1"])));
    rig.run_for(SECOND);
    assert_eq!(Vec::from_iter(rig.endings.clone()), [(ending, State::Succeeded), (children[0], State::Cancelled)]);

    rig.core.cancel(stopped);
    let orphan = JobId(9);
    rig.core.admit(orphan, step(ending, &["1"]), Progress::default());
    rig.run_for(SECOND);
    assert_eq!([children[1], orphan].map(|id| rig.endings[&id]), [State::Cancelled; 2]);
}

#[test]
fn drivers_start_at_once_on_a_host_that_is_full_and_held() {
    let mut rig = Rig::new(&[2.0]);
    rig.core.submit(job(2.0, &["60000"]));
    rig.core.submit(job(1.0, &["1"]));
    rig.core.submit(driver("1"));
    rig.run_for(SECOND / 2);
    for _ in 0..3 {
        rig.core.submit(driver("60000"));
    }
    rig.run_for(SECOND / 100);
    assert_eq!(rig.starts.len(), 5);
    rig.core.check_invariants().unwrap();
}

#[test]
fn drivers_honour_a_pause_and_a_cap() {
    let mut rig = Rig::new(&[2.0]);
    rig.core.set_rule(DRIVERS, Rule { paused: true, ..Rule::default() });
    let [first, second] = [driver("60000"), driver("60000")].map(|job| rig.core.submit(job));
    rig.run_for(SECOND);
    assert!(rig.starts.is_empty() && !rig.wants_offers);
    assert!(matches!(rig.core.waiting(first), Some(Waiting::Paused(_))));

    rig.core.set_rule(DRIVERS, Rule { cap: Some(1), ..Rule::default() });
    rig.run_for(SECOND);
    assert_eq!(rig.starts.len(), 1);
    assert!(matches!(rig.core.waiting(second), Some(Waiting::Capped(..))));
}

#[test]
fn a_host_without_capacity_runs_a_driver_but_is_no_agent_for_its_steps() {
    let mut rig = Rig::new(&[0.0]);
    let parent = rig.core.submit(driver("60000"));
    rig.core.submit(step(parent, &["1"]));
    rig.run_for(SECOND);
    assert_eq!(rig.starts.len(), 1);
    assert!(matches!(rig.core.waiting(parent), Some(Waiting::NoOffers { .. })));
    assert!(rig.core.agents().is_empty());
}
