//! What the content store keeps, and for whom.

use std::time::Duration;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::time::Time;
use anagrammer_scheduler::store::{NewJob, Reader, StateFolder, Store, Upload};
use proptest::prelude::*;

use crate::new_job::new_job;
use crate::rig::job;
use crate::store::attempted;

/// One content for the database, and one for a file.
const SIZES: [usize; 2] = [10, 20_000];

struct Contents {
    store: Store,
    reader: Reader,
    _root: tempfile::TempDir,
}

fn entry(size: usize) -> FileEntry {
    FileEntry { path: "file".into(), blob: Some(blake3::hash(&vec![7; size]).to_string()), ..FileEntry::default() }
}

impl Contents {
    fn new() -> Contents {
        let root = tempfile::tempdir().unwrap();
        let folder = StateFolder::new(root.path().into());
        let store = Store::open_with(folder.clone(), anagrammer_scheduler::store::Durability::Lazy).unwrap();
        Contents { store, reader: Reader::open(&folder).unwrap(), _root: root }
    }

    /// `None` if the store refuses it.
    fn submit(&mut self, files: Vec<FileEntry>) -> Option<JobId> {
        let new = NewJob { files, ..new_job(job(1.0, &[])) };
        Some(self.store.commit(&[], vec![vec![new]]).unwrap().remove(0).ok()?[0].id)
    }

    fn upload(&mut self, job: Option<JobId>, size: usize) {
        let contents = vec![self.store.folder.receive(&mut &vec![7; size][..]).unwrap()];
        self.store.keep_uploads(vec![Upload { job, contents }]).unwrap();
    }

    fn has(&self, size: usize) -> bool {
        self.reader.content(&self.store.folder, &entry(size).blob.unwrap()).is_ok()
    }
}

#[test]
fn a_result_that_only_names_a_hash_gets_no_content() {
    let mut contents = Contents::new();
    let [owner, other] = [(); 2].map(|()| contents.submit(Vec::new()).unwrap());
    contents.upload(Some(owner), 10);
    let result = Json::of(&CommandResult { files: vec![entry(10)], ..CommandResult::default() });
    let records = [owner, other].map(|job| attempted(Member::new(job, 0), Outcome::Succeeded(result.clone()), true));
    contents.store.record(&records).unwrap();
    let is_kept = |job| contents.reader.outputs_of(job, 0..1, 9).unwrap()[0].is_kept;
    assert_eq!([owner, other].map(is_kept), [true, false]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_content_stays_exactly_while_a_job_or_a_pin_has_it(steps in prop::collection::vec((0..6, 0..2usize), 1..30)) {
        let mut contents = Contents::new();
        let mut holders = [Vec::new(), Vec::new()];
        let mut is_pinned = [false; 2];
        for (step, which) in steps {
            let size = SIZES[which];
            let is_there = is_pinned[which] || !holders[which].is_empty();
            let mut now = Time::now();
            match step {
                0 => {
                    contents.upload(None, size);
                    is_pinned[which] = true;
                }
                1 => {
                    let missing = contents.store.claim_or_miss(None, vec![entry(size).blob.unwrap()]).unwrap();
                    assert_eq!(missing.is_empty(), is_there);
                    is_pinned[which] = is_there;
                }
                2 => {
                    let job = contents.submit(vec![entry(size)]);
                    assert_eq!(job.is_some(), is_there);
                    holders[which].extend(job);
                }
                3 => {
                    let job = contents.submit(Vec::new());
                    contents.upload(job, size);
                    holders[which].extend(job);
                }
                4 => {
                    let jobs = Vec::from_iter(holders[which].pop());
                    while contents.store.prune_jobs(&jobs).unwrap().0.len() < jobs.len() {}
                }
                _ => {
                    now = now + Duration::from_secs(3601);
                    is_pinned = [false; 2];
                }
            }
            contents.store.prune_blobs(now).unwrap();
            let expected = [0, 1].map(|which| is_pinned[which] || !holders[which].is_empty());
            assert_eq!(SIZES.map(|size| contents.has(size)), expected);
        }
    }
}
