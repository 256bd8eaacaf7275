//! The search for a phrase's anagrams: each branch is a finder's member, which may hand back smaller branches.

mod kind;

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::words::{Branch, FinderSpec, PHRASE_JOB, PhraseQuery, Phrases, Query};
use anagrammer_proto::workload::{QueueStep, Step, StepResult};
use anyhow::Context;
use rustc_hash::FxHashMap;

pub use self::kind::{FILE, Spec};
use crate::backend::report_of;
use crate::{Backend, Workload};

/// Branches that may be out for each slot, so that none waits for the scheduler.
const AHEAD: usize = 16;
/// Results that have come before their turn. Past this, only branches that come before them all are searched.
const WAITING_BYTES: usize = 16 << 20;

/// Names a branch. Paths sort in the order of the output.
type Path = Vec<u32>;

/// A search in progress. It is done only once its output has been taken.
pub struct Search {
    queue: JobId,
    /// The branches that have yet to be added, each with its end.
    unsent: BTreeMap<Path, u32>,
    sent: BTreeSet<Path>,
    /// The path of each member that has no result yet.
    paths: FxHashMap<u32, Path>,
    added: u32,
    /// What has been found and not taken.
    waiting: BTreeMap<Path, String>,
    waiting_bytes: usize,
    count: u128,
}

impl Search {
    /// Opens its queue. `words` names a list that the finders must fetch from a server.
    pub fn start(query: PhraseQuery, words: Option<String>, backend: &mut impl Backend) -> anyhow::Result<Search> {
        let spec = Json::of(&FinderSpec { query: Query::Phrases(query), words: words.clone() });
        let step = QueueStep {
            name: "phrases".into(),
            executor: ExecutorKind::Finder,
            resources: PHRASE_JOB,
            spec,
            file: words,
        };
        let queues = backend.open(vec![Step::Queue(step)])?;
        let whole = anagrammer_dictionary::phrases::Branch::whole();
        Ok(Search {
            queue: queues[0],
            unsent: BTreeMap::from([(whole.path, whole.end)]),
            sent: BTreeSet::new(),
            paths: FxHashMap::default(),
            added: 0,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            count: 0,
        })
    }

    /// How many anagrams have been found so far.
    pub fn count(&self) -> u128 {
        self.count
    }

    /// Whether the next output in order has come.
    pub fn has_output(&self) -> bool {
        let mut unfinished = [self.unsent.keys().next(), self.sent.first()].into_iter().flatten();
        self.waiting.keys().next().is_some_and(|first| unfinished.all(|other| first < other))
    }

    /// The next output in order, if it has come, for a [`Printer`](anagrammer_dictionary::phrases::Printer).
    pub fn take_output(&mut self) -> Option<String> {
        if !self.has_output() {
            return None;
        }
        let (_, found) = self.waiting.pop_first()?;
        self.waiting_bytes -= found.len();
        Some(found)
    }

    /// How many more branches to send out now.
    fn room(&self, slots: usize) -> usize {
        if self.waiting_bytes < WAITING_BYTES {
            return (AHEAD * (slots + 1)).saturating_sub(self.sent.len());
        }
        let first_out = [self.sent.first(), self.waiting.keys().next()].into_iter().flatten().min();
        self.unsent.keys().take(AHEAD).filter(|path| first_out.is_none_or(|first| *path < first)).count()
    }
}

impl Workload for Search {
    fn add_members(&mut self, backend: &mut impl Backend) -> anyhow::Result<()> {
        let mut items = Vec::new();
        for _ in 0..self.room(backend.slots()) {
            let Some((path, end)) = self.unsent.pop_first() else { break };
            items.push(serde_json::to_string(&Branch { path: path.clone(), end })?);
            self.sent.insert(path.clone());
            self.paths.insert(self.added, path);
            self.added += 1;
        }
        backend.add(self.queue, items.into_iter())
    }

    fn take_result(&mut self, result: StepResult) -> anyhow::Result<()> {
        let path = self.paths.remove(&result.member.index).context("a result is for no branch")?;
        let Phrases { count, found, rest } = report_of(&result).context("a finder failed")?;
        self.count = self.count.saturating_add(count);
        self.unsent.extend(rest.into_iter().map(|branch| (branch.path, branch.end)));
        self.sent.remove(&path);
        if count > 0 && !found.is_empty() {
            self.waiting_bytes += found.len();
            self.waiting.insert(path, found);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.sent.is_empty() && self.waiting.is_empty()
    }
}
