//! Changing and holding open jobs.

use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{Conflict, Job, JobChange, Rule, Waiting};

use crate::SECOND;
use crate::rig::{Rig, job};

#[test]
fn a_hold_takes_back_what_was_sent_ahead_and_covers_steps() {
    let mut rig = Rig::new(&[2.0]);
    let parent = rig.core.submit(job(1.0, &["1"; 2000]));
    let early = rig.core.submit(Job { parent: Some(parent), ..job(1.0, &["1"]) });
    rig.run_for(SECOND / 2);
    let before = rig.starts.len();
    rig.core.set_held(parent, true).unwrap();
    let late = rig.core.submit(Job { parent: Some(parent), priority: -1, ..job(1.0, &["1"]) });
    rig.run();
    assert!(rig.starts.len() <= before + 4 && !rig.wants_offers, "{} after {before}", rig.starts.len());
    assert!([parent, early, late].iter().all(|id| rig.core.waiting(*id) == Some(Waiting::Held(parent))));
    assert_eq!(rig.core.set_held(late, false), Err(Conflict::Step { job: late, parent }));
    rig.core.set_held(parent, false).unwrap();
    rig.run();
    assert_eq!(rig.starts.iter().filter(|(member, _)| [parent, late].contains(&member.job)).count(), 2001);
    assert_eq!(rig.core.set_held(parent, true), Err(Conflict::Over(parent)));
}

#[test]
fn members_that_already_run_count_against_a_new_limit_or_queue() {
    let limited = JobChange { max_running: Some(2), ..JobChange::default() };
    let moved = JobChange { queue: Some("capped".into()), ..JobChange::default() };
    for change in [limited, moved] {
        let mut rig = Rig::new(&[4.0]);
        rig.core.set_rule("capped", Rule { cap: Some(2), ..Rule::default() });
        let id = rig.core.submit(job(1.0, &["1000", "2000", "3000", "9000", "5000", "5000"]));
        rig.run_for(SECOND / 2);
        rig.core.update(id, change).unwrap();
        rig.run();
        let seconds = Vec::from_iter(rig.starts.iter().map(|(_, at)| at.0 / 1_000_000));
        assert_eq!(seconds, [0, 0, 0, 0, 3, 8]);
    }
}

#[test]
fn a_job_that_fitted_nowhere_runs_once_it_asks_for_less_and_keeps_its_place() {
    let mut rig = Rig::new(&[1.0]);
    let huge = rig.core.submit(job(3.0, &["1"]));
    let second = rig.core.submit(job(1.0, &["1000"; 2]));
    let third = rig.core.submit(job(1.0, &["1"]));
    rig.run_for(SECOND / 2);
    let resources = Some(Resources::new(1.0, 1.0, 0.0));
    rig.core.update(huge, JobChange { resources, ..JobChange::default() }).unwrap();
    rig.core.update(third, JobChange { priority: Some(-1), ..JobChange::default() }).unwrap();
    rig.run();
    assert_eq!(Vec::from_iter(rig.starts.iter().map(|(member, _)| member.job)), [second, third, huge, second]);
}
