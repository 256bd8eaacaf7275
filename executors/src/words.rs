//! The finder and the definer.

use std::borrow::Cow;
use std::sync::Arc;

use anagrammer_dictionary::phrases::{self, Harvest, Puzzle};
use anagrammer_dictionary::{AnagramIndex, Definitions};
use anagrammer_proto::job::{ExecutorKind, Json, Outcome};
use anagrammer_proto::task::task_id;
use anagrammer_proto::words::{Anagrams, Branch, Definition, Find, NOT_A_WORD, PhraseSpec, Phrases};
use parking_lot::Mutex;

use crate::lease_loop::Work;
use crate::{Runner, Stop};

pub struct Finder {
    index: AnagramIndex,
    /// The last phrase's, which all slots share.
    puzzle: Mutex<Option<(Json, Arc<Puzzle>)>>,
}

impl Finder {
    pub fn new(index: AnagramIndex) -> Finder {
        Finder { index, puzzle: Mutex::default() }
    }

    fn search(&self, work: &Work) -> anyhow::Result<Phrases> {
        let (spec, Branch(path, end)) = (work.spec.parse::<PhraseSpec>()?, serde_json::from_str(&work.item)?);
        let mut known = self.puzzle.lock();
        let puzzle = match known.as_ref().filter(|(json, _)| *json == work.spec) {
            Some((_, puzzle)) => puzzle.clone(),
            None => {
                let puzzle = Puzzle::new(self.index.list(), &spec.letters, spec.min_length, spec.max_words)
                    .map_err(anyhow::Error::msg)?;
                known.insert((work.spec.clone(), puzzle.into())).1.clone()
            }
        };
        drop(known);
        let Harvest { found, count, rest } = puzzle.search(&phrases::Branch { path, end }, spec.counts_only);
        Ok(Phrases { count, found, rest: rest.into_iter().map(|branch| Branch(branch.path, branch.end)).collect() })
    }
}

impl Runner for Finder {
    fn run(&self, work: &Work, _: &Stop) -> anyhow::Result<Outcome> {
        if work.spec.text().starts_with('{') {
            return Ok(Outcome::Succeeded(Json::of(&self.search(work)?)));
        }
        let found = match work.spec.parse()? {
            Find::Exact => self.index.exact(&work.item),
            Find::Within => self.index.within(&work.item),
            Find::Step => self.index.step(&work.item),
        };
        Ok(Outcome::Succeeded(Json::of(&Anagrams {
            anagrams: found.into_iter().map(Cow::from).collect(),
            task_id: task_id(work.lease, ExecutorKind::Finder).into(),
            word: Cow::from(&work.item),
        })))
    }
}

pub struct Definer(pub Definitions);

impl Runner for Definer {
    fn run(&self, work: &Work, _: &Stop) -> anyhow::Result<Outcome> {
        Ok(Outcome::Succeeded(Json::of(&Definition {
            definition: self.0.define(&work.item).map_or(NOT_A_WORD.into(), Cow::from),
            task_id: task_id(work.lease, ExecutorKind::Definer).into(),
            word: Cow::from(&work.item),
        })))
    }
}
