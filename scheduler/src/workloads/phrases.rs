//! The search for a phrase's anagrams: each branch is a finder job, which may hand back smaller branches.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member};
use anagrammer_proto::words::{Branch, PHRASE_JOB, PhraseSpec, Phrases};
use anyhow::Context;
use rustc_hash::FxHashMap;

use crate::core::{Core, Job, Record};

/// Branches that may be out for each slot, so that none waits for the scheduler.
const AHEAD: usize = 16;
/// Results that have come before their turn. Past this, only branches that come before them all are searched.
const WAITING_BYTES: usize = 16 << 20;

pub struct Search {
    spec: Json,
    /// All three by path, which is the order of the output.
    unsent: BTreeMap<Vec<u32>, u32>,
    sent: BTreeSet<Vec<u32>>,
    waiting: BTreeMap<Vec<u32>, String>,
    waiting_bytes: usize,
    paths: FxHashMap<Member, Vec<u32>>,
    pub newest_job: JobId,
    pub count: u128,
}

impl Search {
    pub fn new(spec: &PhraseSpec, Branch(path, end): Branch) -> Search {
        let (sent, waiting, paths, newest_job) = Default::default();
        Search {
            spec: Json::of(spec),
            unsent: [(path, end)].into(),
            sent,
            waiting,
            waiting_bytes: 0,
            paths,
            newest_job,
            count: 0,
        }
    }

    /// Queues the branches that come soonest.
    pub fn submit(&mut self, core: &mut Core) {
        let is_first = |path: &Vec<u32>| {
            self.sent.first().into_iter().chain(self.waiting.keys().take(1)).all(|other| path < other)
        };
        let room = (AHEAD * (core.lease_count() + 1)).saturating_sub(self.sent.len());
        let room = if self.waiting_bytes < WAITING_BYTES {
            room
        } else {
            self.unsent.keys().take(AHEAD).filter(|path| is_first(path)).count()
        };
        let branches = Vec::from_iter(
            std::iter::from_fn(|| self.unsent.pop_first()).take(room).map(|(path, end)| Branch(path, end)),
        );
        if branches.is_empty() {
            return;
        }
        let items = branches.iter().map(|branch| Json::of(branch).text().to_string()).collect();
        self.newest_job = core.submit(Job::new(ExecutorKind::Finder, "phrases", PHRASE_JOB, self.spec.clone(), items));
        for (index, Branch(path, _)) in (0..).zip(branches) {
            self.paths.insert(Member::new(self.newest_job, index), path.clone());
            self.sent.insert(path);
        }
    }

    pub fn apply(&mut self, record: Record) -> anyhow::Result<()> {
        let Some((member, result)) = super::result_of(record) else { return Ok(()) };
        let path = self.paths.remove(&member).context("a result is for no branch")?;
        let Phrases { count, found, rest } =
            result.context("a finder failed")?.parse().context("a finder's result is malformed")?;
        self.count = self.count.saturating_add(count);
        self.unsent.extend(rest.into_iter().map(|Branch(path, end)| (path, end)));
        self.sent.remove(&path);
        if count > 0 && !found.is_empty() {
            self.waiting_bytes += found.len();
            self.waiting.insert(path, found);
        }
        Ok(())
    }

    pub fn has_output(&self) -> bool {
        let mut unfinished = [self.unsent.keys().next(), self.sent.first()].into_iter().flatten();
        self.waiting.keys().next().is_some_and(|first| unfinished.all(|other| first < other))
    }

    /// The next result in order, if it has come.
    pub fn take_output(&mut self) -> Option<String> {
        let (_, found) = self.has_output().then(|| self.waiting.pop_first())??;
        self.waiting_bytes -= found.len();
        Some(found)
    }

    pub fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.sent.is_empty() && self.waiting.is_empty()
    }
}
