//! Members that need single members of other jobs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::{JobId, Json, Member};
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{Awaited, Core, Dependency, Items, Job, Progress, Waiting};

use crate::rig::{Rig, job};

const FIRST: JobId = JobId(1);
const SECOND: JobId = JobId(2);
const THIRD: JobId = JobId(3);

fn admit(core: &mut Core, id: JobId, job: Job, earlier: JobId, awaited: Awaited, links: Vec<Link>) {
    let dependency = Dependency { job: earlier, state: Some(State::Queued), awaited, links, ..Dependency::default() };
    core.admit(id, job, Progress { after: vec![dependency], ..Progress::default() });
}

fn started(rig: &Rig, id: JobId) -> BTreeSet<u32> {
    rig.starts.iter().filter(|(member, _)| member.job == id).map(|(member, _)| member.index).collect()
}

#[test]
fn a_member_goes_on_as_soon_as_its_own_need_is_met_and_a_failure_stops_only_what_needs_it() {
    let mut rig = Rig::new(&[4.0]);
    rig.core.submit(job(1.0, &["10", "60000", "10!"]));
    admit(&mut rig.core, SECOND, job(1.0, &["10"; 3]), FIRST, Awaited::Links, vec![Link::pairwise(0..3, 0)]);
    let links = vec![Link::all(0..1, 0..2), Link::all(1..2, 0..3)];
    admit(&mut rig.core, THIRD, job(1.0, &["10"; 2]), SECOND, Awaited::Links, links);
    rig.run_for(Duration::from_secs(5));
    assert_eq!(started(&rig, SECOND), [0].into());
    assert_eq!(rig.core.waiting(THIRD), Some(Waiting::Members(vec![SECOND])));
    rig.run();
    assert_eq!((started(&rig, SECOND), started(&rig, THIRD)), ([0, 1].into(), [0].into()));
    assert_eq!(Vec::from_iter(rig.endings.into_values()), [State::Failed, State::Skipped, State::Skipped]);
}

#[test]
fn members_without_a_link_wait_for_all_of_the_job_that_they_come_after() {
    for (last, ending, ran) in [("60000", State::Succeeded, 2), ("60000!", State::Skipped, 1)] {
        let mut rig = Rig::new(&[4.0]);
        rig.core.submit(job(1.0, &["10", last]));
        admit(&mut rig.core, SECOND, job(1.0, &["10"; 2]), FIRST, Awaited::Success, vec![Link::all(1..2, 0..1)]);
        admit(&mut rig.core, THIRD, job(1.0, &["10"]), FIRST, Awaited::End, vec![Link::all(0..1, 0..1)]);
        rig.run_for(Duration::from_secs(5));
        assert_eq!((started(&rig, SECOND), started(&rig, THIRD)), ([1].into(), [].into()));
        rig.run();
        assert_eq!((rig.endings[&SECOND], started(&rig, SECOND).len()), (ending, ran));
        assert_eq!(rig.endings[&THIRD], State::Succeeded);
    }
}

#[test]
fn the_losers_of_a_race_skip_what_needs_them() {
    let mut rig = Rig::new(&[2.0]);
    rig.core.submit(Job { race: true, ..job(1.0, &["500", "10", "500", "500"]) });
    admit(&mut rig.core, SECOND, job(1.0, &["10"; 4]), FIRST, Awaited::Links, vec![Link::pairwise(0..4, 0)]);
    rig.run();
    assert_eq!((rig.endings[&FIRST], rig.endings[&SECOND]), (State::Succeeded, State::Skipped));
    assert_eq!(started(&rig, SECOND), [1].into());
}

#[test]
fn a_member_prefers_the_host_that_ran_what_it_needs_and_no_slot_idles_for_that() {
    let durations = Vec::from_iter((0..120).map(|index| (100 + index * 37 % 200).to_string()));
    let durations = Vec::from_iter(durations.iter().map(String::as_str));
    // With another size, the second step gets leases of its own.
    for cpus in [1.0, 0.9] {
        let run = |follows_inputs| {
            let mut rig = Rig::new(&[2.0; 4]);
            rig.core.submit(job(1.0, &durations));
            let second = Job { follows_inputs, ..job(cpus, &["150"; 120]) };
            admit(&mut rig.core, SECOND, second, FIRST, Awaited::Links, vec![Link::pairwise(0..120, 0)]);
            let took = rig.run();
            let host = |id, index| &rig.hosts[&Member::new(id, index)];
            ((0..120).filter(|index| host(FIRST, *index) == host(SECOND, *index)).count(), took)
        };
        let (by_chance, plain) = run(false);
        let (at_home, took) = run(true);
        assert!(by_chance < 60 && at_home >= 105, "{at_home} ran at home, and {by_chance} by chance");
        assert!(took <= plain + Duration::from_millis(20), "{took:?} against {plain:?}");
    }
}

/// Any of these shapes would take hours if a result cost a step for each link, or a link one for each member.
#[test]
fn overlapping_and_scattered_links_stay_cheap_in_any_order() {
    const COUNT: u32 = 20_000;
    type Shape = fn(u32) -> (Range<u32>, Range<u32>);
    let shapes: [Shape; 5] = [
        |at| (at..at + 1, COUNT - 1 - at..COUNT - at),
        |at| (at..at + 1, 0..COUNT),
        |at| (at..at + 1, 0..at + 1),
        |at| (at..COUNT, at..at + 1),
        |at| (0..COUNT, at..at + 1),
    ];
    let items = Items::Range { first: 0, step: 1, count: COUNT, width: 0 };
    let gated = Job { is_gated: true, items, ..job(1.0, &[]) };
    for shape in shapes {
        let mut core = Core::default();
        core.submit(gated.clone());
        let links = (0..COUNT).map(shape).map(|(members, needs)| Link::all(members, needs));
        admit(&mut core, SECOND, gated.clone(), FIRST, Awaited::Links, links.collect());
        for index in (0..COUNT).rev() {
            assert!(core.reuse(Member::new(FIRST, index), "", Json::of(&())));
            core.decide(Time(0));
        }
        assert!((0..COUNT).all(|index| core.reuse(Member::new(SECOND, index), "", Json::of(&()))));
    }
}
