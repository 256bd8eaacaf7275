//! The store by itself.

use std::ops::ControlFlow;
use std::time::Duration;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member, Outcome};
use anagrammer_proto::lease::{ExecutorId, LeaseId};
use anagrammer_scheduler::core::{Archive, Attempt, Awaited, Dependency, Items, Job, MemberState, Record, Verdict};
use anagrammer_scheduler::store::{
    After, BriefResult, JobQuery, MemberQuery, MemberSummary, NewDependency, NewJob, Reader, StateFolder, Step, Store,
};

use crate::new_job::new_job;
use crate::rig::job;

const FIRST: JobId = JobId(1);

/// A store on disk, with a reader beside it.
struct Stored {
    store: Store,
    reader: Reader,
    _root: tempfile::TempDir,
}

impl Stored {
    fn with(job: Job) -> Stored {
        let root = tempfile::tempdir().unwrap();
        let folder = StateFolder::new(root.path().into());
        let mut store = Store::open(folder.clone()).unwrap();
        submit(&mut store, new_job(job));
        Stored { store, reader: Reader::open(&folder).unwrap(), _root: root }
    }

    fn record(&mut self, records: impl IntoIterator<Item = Record>) {
        self.store.record(&Vec::from_iter(records)).unwrap();
    }

    fn indexes(&self, query: MemberQuery, limit: u32) -> Vec<u32> {
        let members = self.reader.members(&self.reader.job(FIRST).unwrap(), &query, limit).unwrap();
        members.iter().map(|member| member.index).collect()
    }

    /// The index and the attempt's number of each result after a cursor, read in small pages, and the last cursor.
    fn results_after(&self, mut cursor: u64) -> (Vec<(u32, u32)>, u64) {
        let mut all = Vec::new();
        loop {
            let page = self.reader.results(FIRST, cursor, 100).unwrap();
            let Some(last) = page.last() else { return (all, cursor) };
            cursor = last.cursor;
            all.extend(page.iter().map(|result| (result.index, result.attempt)));
        }
    }
}

fn submit(store: &mut Store, new: NewJob) -> JobId {
    store.commit(&[], vec![vec![new]]).unwrap().remove(0).unwrap()[0].id
}

fn array(count: u32) -> Job {
    Job { items: Items::Range { first: 1, step: 1, count, width: 0 }, ..job(1.0, &[]) }
}

pub fn attempted(member: Member, outcome: Outcome, last: bool) -> Record {
    let verdict = Verdict::Ran(outcome);
    let agent_info = Default::default();
    Record::Attempted(Attempt {
        member,
        agent_info,
        verdict,
        last,
        is_reused: false,
        retry_counts: Default::default(),
        retry_at: None,
    })
}

fn success(index: u32) -> Record {
    attempted(Member::new(FIRST, index), Outcome::Succeeded(Json::of(&index)), true)
}

fn failure(index: u32, last: bool) -> Record {
    attempted(Member::new(FIRST, index), Outcome::Failed(Json::of(&"broken")), last)
}

fn assigned(first: u32, count: u32, executor: u64) -> Record {
    Record::Assigned {
        first: Member::new(FIRST, first),
        count,
        executor: ExecutorId(executor),
        lease: LeaseId(executor),
    }
}

#[test]
fn results_come_once_each_in_the_order_stored_and_again_after_a_retry() {
    let mut stored = Stored::with(array(1000));
    stored.record((600..1000).map(success).chain([failure(3, false), failure(300, true)]));
    stored.record([success(3), success(0)]);
    let (results, cursor) = stored.results_after(0);
    let expected = [(300, 1)].into_iter().chain((600..1000).map(|index| (index, 1))).chain([(0, 1), (3, 2)]);
    assert_eq!(results, Vec::from_iter(expected));
    assert_eq!(stored.results_after(u64::MAX).0, []);

    // The retry is in the same commit as a failure before it and one after it.
    stored.record([failure(5, true), Record::Reopened(FIRST), failure(300, true)]);
    assert_eq!(stored.results_after(cursor).0, [(300, 2)]);
    assert_eq!(stored.results_after(0).0.len(), 403);
    let counts = stored.reader.job(FIRST).unwrap().counts;
    assert_eq!([counts.succeeded, counts.failed], [402, 1]);
}

#[test]
fn a_page_of_large_results_is_short() {
    let mut stored = Stored::with(array(20));
    let large = Json::of(&"x".repeat(1 << 20));
    stored.record((0..20).map(|index| attempted(Member::new(FIRST, index), Outcome::Succeeded(large.clone()), true)));
    assert_eq!(stored.reader.results(FIRST, 0, 100).unwrap().len(), 4);
    assert_eq!(stored.results_after(0).0.len(), 20);
}

#[test]
fn members_are_found_by_their_attempts_far_apart() {
    let mut stored = Stored::with(array(1_000_000));
    stored.record([success(255), failure(256, true), failure(700, false), success(999_999)]);
    stored.record([failure(10, true), success(500_000)]);
    let with_state = |state, from| MemberQuery { state: Some(state), from, ..MemberQuery::default() };
    assert_eq!(stored.indexes(with_state(State::Failed, 0), 10), [10, 256]);
    assert_eq!(stored.indexes(with_state(State::Failed, 11), 10), [256]);
    assert_eq!(stored.indexes(with_state(State::Succeeded, 0), 2), [255, 500_000]);
    let attempted = MemberQuery { attempted: true, from: 256, ..MemberQuery::default() };
    assert_eq!(stored.indexes(attempted, 10), [256, 700, 500_000, 999_999]);
    assert_eq!(stored.indexes(MemberQuery { item: Some("701".into()), ..MemberQuery::default() }, 10), [700]);
}

#[test]
fn members_leave_the_middle_and_the_ends_of_an_assignment() {
    let mut stored = Stored::with(array(100));
    stored.record([assigned(60, 8, 1), assigned(68, 4, 2)]);
    let requeued = Record::Requeued(Member::new(FIRST, 63));
    stored.record([success(60), requeued, success(67), success(68), assigned(63, 1, 3), success(71)]);
    assert_eq!(stored.reader.job(FIRST).unwrap().counts.running, 3);
    let held = stored.store.load(FIRST).unwrap().1.members.into_iter().filter_map(|(index, state)| match state {
        MemberState::Assigned(executor) => Some((index, executor.0)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(held), [(61, 1), (62, 1), (63, 3), (64, 1), (65, 1), (66, 1), (69, 2), (70, 2)]);
}

#[test]
fn a_refused_batch_leaves_nothing_and_spares_the_others() {
    let mut store = Store::in_memory().unwrap();
    let keyed =
        |fingerprint: &str| NewJob { key: Some("key".into()), fingerprint: fingerprint.into(), ..new_job(array(1)) };
    let dependant =
        NewJob { after: vec![NewDependency::on_success_of(After::Stored("1".into()))], ..new_job(array(1)) };
    let batches = vec![vec![keyed("a")], vec![new_job(array(1)), keyed("b")], vec![dependant]];
    let mut outcomes = store.commit(&[], batches).unwrap();
    let accepted = outcomes.remove(2).unwrap().remove(0);
    assert!(outcomes[0].is_ok() && outcomes[1].is_err());
    assert_eq!(accepted.id, JobId(2));
    let expected = Dependency { job: FIRST, state: Some(State::Queued), ..Dependency::default() };
    assert_eq!(accepted.admission.unwrap().1.after, [expected]);
}

#[test]
fn a_step_is_stored_once_grows_and_stays_as_long_as_its_parent() {
    let mut stored = Stored::with(array(1));
    let parent = stored.reader.job_spec(FIRST).unwrap();
    let spec = parent.for_executor("test", ExecutorKind::Definer, "words", parent.resources.into(), Json::of(&()));
    let new = || NewJob::step(Step { parent: FIRST, name: "meanings".into() }, spec.clone(), Vec::new());
    let id = submit(&mut stored.store, new());
    assert_eq!(submit(&mut stored.store, new()), id);
    assert_eq!([stored.reader.find("last").unwrap(), stored.reader.find("test").unwrap()], [FIRST; 2]);

    let append =
        |first, end| Record::Appended { job: id, first, items: (first..end).map(|n: u32| n.to_string()).collect() };
    stored.record([append(0, 3), append(3, 2000)]);
    assert_eq!(stored.reader.items_from(id, 2, 2).unwrap(), ["2", "3"]);
    assert_eq!(stored.reader.items_from(id, 1998, 10).unwrap(), ["1998", "1999"]);
    let loaded = stored.store.load(id).unwrap().0;
    assert!(loaded.is_open_ended && loaded.parent == Some(FIRST) && loaded.items.count() == 2000);

    let result = attempted(Member::new(id, 1500), Outcome::Succeeded(Json::of(&["a", "b"])), true);
    stored.record([result, Record::Sealed(id), Record::Ended(id, State::Cancelled)]);
    let steps = JobQuery { parent: Some(FIRST), ..JobQuery::default() };
    assert_eq!(stored.reader.job_ids(&steps, 10).unwrap(), [id]);
    assert_eq!(stored.reader.steps(FIRST).unwrap(), [id]);
    assert!(!stored.store.load(id).unwrap().0.is_open_ended);
    let query = MemberQuery { item: Some("1500".into()), ..MemberQuery::default() };
    let member = stored.reader.members(&stored.reader.job(id).unwrap(), &query, 1).unwrap().remove(0);
    assert_eq!(member.attempts[0].result.value.inline().unwrap(), br#"["a","b"]"#);

    let expired = |store: &Store| store.expired_jobs(Duration::ZERO, |_| false).unwrap();
    assert_eq!(expired(&stored.store), []);
    stored.record([Record::Ended(FIRST, State::Cancelled)]);
    assert_eq!(expired(&stored.store), [FIRST]);
    stored.store.prune_jobs(&[FIRST]).unwrap();
    assert_eq!(expired(&stored.store), [id]);
}

#[test]
fn a_large_array_is_gone_at_once_and_pruned_in_slices() {
    let count = 200_000;
    let mut store = Store::in_memory().unwrap();
    submit(&mut store, new_job(array(count)));
    // Results that come one at a time have a row each.
    (0..count).for_each(|index| store.record(&[success(index)]).unwrap());
    store.record(&[Record::Ended(FIRST, State::Succeeded)]).unwrap();

    assert_eq!(store.expired_jobs(Duration::ZERO, |_| true).unwrap(), []);
    assert_eq!(store.expired_jobs(Duration::ZERO, |_| false).unwrap(), [FIRST]);
    assert_eq!(store.prune_jobs(&[FIRST]).unwrap(), (vec![], true));
    assert_eq!(store.state(FIRST).unwrap(), None);
    let mut slices = std::iter::repeat_with(|| store.prune_jobs(&[]).unwrap()).take(count as usize);
    assert_eq!(slices.find(|(gone, _)| !gone.is_empty()).unwrap().0, [FIRST]);
}

#[test]
fn a_snapshot_shows_the_members_as_they_were() {
    let mut stored = Stored::with(array(1000));
    stored.record([success(0), failure(1, false), failure(255, false), failure(256, true), assigned(2, 2, 1)]);
    stored.record([success(255)]);
    let snapshot = stored.reader.job_snapshot(FIRST).unwrap();
    stored.record([success(1), success(2), success(999)]);
    let mut begun = Vec::new();
    let visit = |member: MemberSummary| {
        begun.extend((member.state != State::Queued).then_some((member.index, member.state)));
        Ok(ControlFlow::Continue(()))
    };
    stored.reader.each_summary(&snapshot, 0..1000, visit).unwrap();
    assert_eq!(begun, [(0, State::Succeeded), (2, State::Running), (255, State::Succeeded), (256, State::Failed)]);
    let mut values = Vec::new();
    let visit = |index, result: &BriefResult| {
        values.push((index, result.value.inline().unwrap()));
        Ok(())
    };
    stored.reader.each_value(&snapshot, 0..1000, visit).unwrap();
    assert_eq!(values, [(0, b"0".to_vec()), (255, b"255".to_vec())]);
}

fn linked(count: u32, awaited: Awaited, links: Vec<Link>) -> NewJob {
    NewJob {
        after: vec![NewDependency {
            job: After::Stored("1".into()),
            awaited,
            links,
            is_feeder: false,
            gives_files: false,
        }],
        ..new_job(array(count))
    }
}

#[test]
fn a_members_needs_are_those_of_the_links_that_cover_it_or_else_the_whole_job() {
    let mut stored = Stored::with(array(900));
    let links = vec![Link::pairwise(3..700, 100), Link::all(255..257, 0..9), Link::all(256..257, 7..8)];
    let id = submit(&mut stored.store, linked(800, Awaited::Success, links.clone()));
    for index in 0..800 {
        let covering = links.iter().filter(|link| link.members.contains(&index));
        let mut expected = Vec::from_iter(covering.map(|link| link.needed_by(index)));
        expected.extend(expected.is_empty().then_some(0..900));
        let needs = stored.reader.needs(Member::new(id, index)).unwrap();
        assert!(needs.len() == expected.len() && needs.iter().all(|needed| expected.contains(&needed.members)));
    }
}

#[test]
fn a_job_stays_while_one_that_has_links_to_it_is_open() {
    let mut stored = Stored::with(array(2));
    let id = submit(&mut stored.store, linked(2, Awaited::Links, vec![Link::pairwise(0..2, 0)]));
    stored.record([Record::Ended(FIRST, State::Succeeded)]);
    assert_eq!(stored.store.expired_jobs(Duration::ZERO, |_| false).unwrap(), []);
    stored.record([Record::Ended(id, State::Succeeded)]);
    assert_eq!(stored.store.expired_jobs(Duration::ZERO, |_| false).unwrap(), [FIRST, id]);
}
