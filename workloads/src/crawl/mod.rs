//! The anagram crawl: every new word goes to a finder and to a definer.

mod dot;
mod file;
mod graph;
mod json;
mod kind;

use std::collections::BTreeMap;

use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::words::{Anagrams, DefinerSpec, Definition, Find, FinderSpec, Query, WORD_JOB};
use anagrammer_proto::workload::{QueueStep, Step, StepResult};
use anyhow::Context;

pub use self::file::GraphFile;
pub use self::graph::{Word, WordGraph};
pub use self::kind::{Spec, seed};
use crate::backend::report_of;
use crate::{Backend, Workload};

/// A crawl in progress. Words are numbered in the order found, and word N is member N of both queues.
pub struct Crawl {
    graph: WordGraph,
    limit: usize,
    finder_queue: JobId,
    definer_queue: JobId,
    /// How many words have been added to the queues.
    added: usize,
    searched: usize,
    defined: usize,
    /// Finders' results that came before their turn.
    early: BTreeMap<usize, StepResult>,
}

/// The names of the files that executors must fetch from a server. By default they use what they started with.
#[derive(Default)]
pub struct SharedFiles {
    words: Option<String>,
    glossary: Option<String>,
}

impl Crawl {
    /// Opens its two queues. `limit` counts distinct words, the seed included, and 0 is no limit.
    pub fn start(
        seed: &str,
        find: Find,
        limit: usize,
        files: SharedFiles,
        backend: &mut impl Backend,
    ) -> anyhow::Result<Crawl> {
        let queue = |name: &str, executor, spec, file| {
            Step::Queue(QueueStep { name: name.into(), executor, resources: WORD_JOB, spec, file })
        };
        let finder_spec = Json::of(&FinderSpec { query: Query::Related(find), words: files.words.clone() });
        let definer_spec = Json::of(&DefinerSpec { glossary: files.glossary.clone() });
        let queues = backend.open(vec![
            queue("anagrams", ExecutorKind::Finder, finder_spec, files.words),
            queue("meanings", ExecutorKind::Definer, definer_spec, files.glossary),
        ])?;
        Ok(Crawl {
            graph: WordGraph::new(seed, find),
            limit: if limit == 0 { usize::MAX } else { limit },
            finder_queue: queues[0],
            definer_queue: queues[1],
            added: 0,
            searched: 0,
            defined: 0,
            early: BTreeMap::new(),
        })
    }

    /// How many members have their result.
    pub fn members_done(&self) -> usize {
        self.searched + self.defined
    }

    /// How many members the words so far call for.
    pub fn members_known(&self) -> usize {
        2 * self.graph.word_count()
    }

    /// What has been found so far.
    pub fn graph(&self) -> &WordGraph {
        &self.graph
    }

    /// The word as a line of JSON, once all of it is known. Its links are to earlier words, first the one that led to it.
    fn line_for(&self, number: usize) -> Option<String> {
        let word = (number < self.searched).then(|| self.graph.word(number))?;
        let definition = word.definition()?;
        let links = self.graph.earlier_relatives(number);
        let line =
            serde_json::json!({"word": word.text, "definition": definition, "depth": word.depth, "links": links});
        Some(format!("{line}\n"))
    }

    fn describe(&self, executor: ExecutorKind, number: usize) -> String {
        format!("the {executor} for \"{}\"", self.graph.word(number).text)
    }
}

impl Workload for Crawl {
    fn add_members(&mut self, backend: &mut impl Backend) -> anyhow::Result<()> {
        let new = self.added..self.graph.word_count();
        self.added = new.end;
        let words = new.map(|number| &self.graph.word(number).text);
        backend.add(self.finder_queue, words.clone())?;
        backend.add(self.definer_queue, words)
    }

    /// Fails if a word could not be searched or defined, since the graph would then be wrong.
    fn take_result(&mut self, result: StepResult) -> anyhow::Result<()> {
        let number = result.member.index as usize;
        if result.member.job == self.definer_queue {
            let Definition { definition, .. } =
                report_of(&result).with_context(|| self.describe(ExecutorKind::Definer, number))?;
            self.graph.define(number, definition.into());
            self.defined += 1;
            return Ok(());
        }
        // Applied in queue order, so that a limit selects the same words however the results arrive.
        self.early.insert(number, result);
        while let Some(result) = self.early.remove(&self.searched) {
            let Anagrams { anagrams, .. } =
                report_of(&result).with_context(|| self.describe(ExecutorKind::Finder, self.searched))?;
            self.graph.relate(self.searched, &anagrams, self.limit);
            self.searched += 1;
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.members_done() == self.members_known()
    }
}
