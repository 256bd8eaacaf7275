//! The limits that a job sets on itself.

use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_scheduler::core::{Job, Limits, List, Waiting};

use crate::SECOND;
use crate::rig::{Rig, job};

fn halting(rule: &str, items: &[&str]) -> Job {
    Job { limits: Limits { halt: rule.parse().ok(), ..Limits::default() }, ..job(1.0, items) }
}

#[test]
fn a_job_at_its_limit_leaves_the_other_slots_to_later_jobs() {
    let mut rig = Rig::new(&[2.0, 2.0]);
    let limits = Limits { max_running: Some(3), ..Limits::default() };
    let limited = rig.core.submit(Job { limits, ..job(1.0, &["1000"; 9]) });
    rig.core.submit(job(1.0, &["1000"; 3]));
    rig.run_for(SECOND / 2);
    assert_eq!(rig.core.waiting(limited), Some(Waiting::MaxRunning(3)));
    assert_eq!(rig.starts.iter().filter(|(member, _)| member.job == limited).count(), 3);
    assert!(rig.run() < SECOND * 3 + SECOND / 10);
}

#[test]
fn a_job_at_its_limit_asks_for_no_offers_and_is_still_sent_members_ahead() {
    let mut rig = Rig::new(&[4.0]);
    rig.core.submit(Job { limits: Limits { max_running: Some(1), ..Limits::default() }, ..job(1.0, &["1"; 5000]) });
    rig.run_for(SECOND);
    assert!(!rig.wants_offers);
    rig.run();
    assert_eq!((rig.verdicts.len(), rig.leases_opened), (5000, 1));
    assert!(rig.messages < 1500, "{} messages", rig.messages);
}

#[test]
fn members_start_no_closer_than_the_delay_and_not_much_further_apart() {
    for millis in ["1", "700"] {
        let mut rig = Rig::new(&[8.0]);
        let delay = Duration::from_millis(200);
        rig.core.submit(Job { limits: Limits { delay: Some(delay), ..Limits::default() }, ..job(1.0, &[millis; 12]) });
        rig.run();
        assert_eq!(rig.starts.len(), 12);
        for pair in rig.starts.windows(2) {
            let gap = pair[1].1 - pair[0].1;
            assert!(gap >= delay && gap < delay + SECOND / 20, "{gap:?}");
        }
    }
}

#[test]
fn nothing_starts_after_the_failure_that_halts_a_job_of_short_members() {
    let mut rig = Rig::new(&[1.0]);
    let items = [&["1"; 200][..], &["1!", "1", "1!"], &["1"; 200]].concat();
    let id = rig.core.submit(halting("2", &items));
    rig.run();
    assert_eq!((rig.starts.len(), rig.endings[&id]), (203, State::Failed));
}

#[test]
fn a_halt_stops_what_runs_only_if_it_is_told_to() {
    for (rule, cancels, state) in
        [("soon,fail=1", 0, State::Failed), ("now,fail=1", 1, State::Failed), ("soon,success=1", 0, State::Succeeded)]
    {
        let mut rig = Rig::new(&[2.0]);
        let first = if state == State::Failed { "100!" } else { "100" };
        let id = rig.core.submit(halting(rule, &[first, "2000", "1"]));
        rig.run();
        assert_eq!((rig.starts.len(), rig.cancels, rig.endings[&id]), (2, cancels, state), "{rule}");
    }
}

#[test]
fn the_members_that_a_halt_lets_finish_can_be_cancelled() {
    let mut rig = Rig::new(&[2.0]);
    let id = rig.core.submit(halting("1", &["100!", "9000", "1"]));
    rig.run_for(SECOND);
    rig.core.cancel(id);
    rig.run();
    assert_eq!(rig.cancels, 1);
}

#[test]
fn a_job_whose_items_stop_coming_runs_those_that_it_has_and_does_not_succeed() {
    let mut rig = Rig::new(&[1.0]);
    let limits = Limits { items_timeout: Some(SECOND * 10), ..Limits::default() };
    let id = rig.core.submit(Job { limits, is_open_ended: true, ..job(1.0, &["1"]) });
    for _ in 0..3 {
        rig.run_for(SECOND * 8);
        assert_eq!(rig.core.waiting(id), Some(Waiting::Items(SECOND * 10)));
        rig.core.append(id, List::default()).unwrap();
    }
    rig.core.append(id, List::from_iter(["25000"])).unwrap();
    rig.run();
    assert_eq!((rig.verdicts.len(), rig.cancels, rig.endings[&id]), (2, 0, State::Cancelled));
}
