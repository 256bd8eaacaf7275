//! The anagram crawl: every new word goes to a finder and to a definer.

mod dot;
mod graph;
mod json;

use std::collections::BTreeMap;

use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member};
use anagrammer_proto::words::{Anagrams, Definition, Find, WORD_JOB};
use anyhow::Context;
use petgraph::graph::NodeIndex;
use rustc_hash::FxHashMap;

pub use self::graph::{Word, WordGraph};
use crate::core::{Core, Job, Record};

pub struct Crawl {
    graph: WordGraph,
    limit: usize,
    specs: [(ExecutorKind, &'static str, Json); 2],
    /// Words are numbered in the order found. A job's members are consecutive words, from this one on.
    jobs: FxHashMap<JobId, (ExecutorKind, usize)>,
    newest_job: JobId,
    submitted: usize,
    searched: usize,
    defined: usize,
    /// Finders' results that came before their turn.
    early: BTreeMap<usize, Json>,
}

impl Crawl {
    /// `limit` counts distinct words, the seed included. 0 is no limit.
    pub fn new(seed: &str, find: Find, limit: usize) -> Crawl {
        Crawl {
            graph: WordGraph::new(seed, find),
            limit: if limit == 0 { usize::MAX } else { limit },
            specs: [
                (ExecutorKind::Finder, "anagrams", Json::of(&find)),
                (ExecutorKind::Definer, "meanings", Json::of(&())),
            ],
            jobs: FxHashMap::default(),
            newest_job: JobId::default(),
            submitted: 0,
            searched: 0,
            defined: 0,
            early: BTreeMap::new(),
        }
    }

    /// Queues the words that have been found since the last call.
    pub fn submit(&mut self, core: &mut Core) {
        let first = std::mem::replace(&mut self.submitted, self.graph.word_count());
        if first == self.submitted {
            return;
        }
        for (kind, name, spec) in &self.specs {
            let items = (first..self.submitted).map(|at| &self.graph.word(at).text).collect();
            self.newest_job = core.submit(Job::new(*kind, name, WORD_JOB, spec.clone(), items));
            self.jobs.insert(self.newest_job, (*kind, first));
        }
    }

    /// Fails if a word could not be searched or defined, since the graph would then be wrong.
    pub fn apply(&mut self, record: Record) -> anyhow::Result<()> {
        let Some((Member { job, index }, result)) = super::result_of(record) else { return Ok(()) };
        let Some(&(kind, first)) = self.jobs.get(&job) else { return Ok(()) };
        let at = first + index as usize;
        let result = result.with_context(|| format!("the {kind} for \"{}\"", self.graph.word(at).text))?;
        match kind {
            ExecutorKind::Finder => _ = self.early.insert(at, result),
            _ => {
                let Definition { definition, .. } = result.parse().context("a definer's result is malformed")?;
                self.graph.define(at, definition.into());
                self.defined += 1;
            }
        }
        // Applied in queue order, so that a limit selects the same words however the results arrive.
        while let Some(result) = self.early.remove(&self.searched) {
            let Anagrams { anagrams, .. } = result.parse().context("a finder's result is malformed")?;
            self.graph.relate(NodeIndex::new(self.searched), &anagrams, self.limit);
            self.searched += 1;
        }
        Ok(())
    }

    /// How many jobs are done, and how many there are so far.
    pub fn progress(&self) -> (usize, usize) {
        (self.searched + self.defined, 2 * self.graph.word_count())
    }

    /// The word as a line of JSON, once all of it is known. Its links are to earlier words, first the one that led to it.
    pub fn line_for(&self, at: usize) -> Option<String> {
        let word = (at < self.searched).then(|| self.graph.word(at))?;
        let (definition, links) = (word.definition()?, self.graph.earlier_relatives(at));
        let line =
            serde_json::json!({"word": word.text, "definition": definition, "depth": word.depth, "links": links});
        Some(format!("{line}\n"))
    }

    pub fn is_done(&self) -> bool {
        let (done, all) = self.progress();
        done == all
    }

    pub fn newest_job(&self) -> JobId {
        self.newest_job
    }

    pub fn graph(&self) -> &WordGraph {
        &self.graph
    }
}
