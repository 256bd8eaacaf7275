//! The finder and the definer.
//!
//! Each starts with a word list or definitions. A server's job may bring others, which are fetched once.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use anagrammer_dictionary::phrases::{self, Harvest, Puzzle};
use anagrammer_dictionary::{AnagramIndex, Definitions, WordList};
use anagrammer_proto::job::{ExecutorKind, Json, Outcome};
use anagrammer_proto::lease::Contact;
use anagrammer_proto::task::task_id;
use anagrammer_proto::words::{
    Anagrams, Branch, DefinerSpec, Definition, Find, FinderSpec, NOT_A_WORD, Phrases, Query,
};
use anagrammer_transfer::files::copy_checked;
use parking_lot::RwLock;

use crate::generic::server::Server;
use crate::lease_loop::Work;
use crate::{Runner, Stop};

/// How many jobs' word lists an executor keeps ready.
const SPECS_KEPT: usize = 8;

/// Finds the words that are related to a word, or a part of a phrase's anagrams.
pub struct Finder {
    index: Arc<AnagramIndex>,
    searches: PerSpec<Search>,
    server: Server,
}

enum Search {
    Related { index: Arc<AnagramIndex>, find: Find },
    Phrases { puzzle: Box<Puzzle>, counts_only: bool },
}

impl Finder {
    /// `list` is for the jobs that bring none.
    pub fn new(list: WordList) -> Finder {
        Finder { index: AnagramIndex::new(list).into(), searches: PerSpec::default(), server: Server::default() }
    }

    fn prepare(&self, work: &Work, stop: &Stop) -> anyhow::Result<Search> {
        let FinderSpec { query, words } = work.spec.parse()?;
        let index = match words {
            Some(blob) => {
                let text = String::from_utf8(fetch(&self.server, work, &blob, stop)?)?;
                AnagramIndex::new(WordList::from_normalized(text)).into()
            }
            None => self.index.clone(),
        };
        Ok(match query {
            Query::Related(find) => Search::Related { index, find },
            Query::Phrases(query) => {
                let puzzle = Puzzle::new(index.list(), &query.letters, query.min_length, query.max_words);
                Search::Phrases { puzzle: puzzle.map_err(anyhow::Error::msg)?.into(), counts_only: query.counts_only }
            }
        })
    }
}

impl Runner for Finder {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        self.searches.run(work, stop, || self.prepare(work, stop), |search| search.run(work))
    }

    fn set_contact(&self, contact: Contact) {
        self.server.set_contact(contact);
    }
}

impl Search {
    fn run(&self, work: &Work) -> anyhow::Result<Json> {
        match self {
            Search::Related { index, find } => {
                let found = match find {
                    Find::Exact => index.exact(&work.item),
                    Find::Within => index.within(&work.item),
                    Find::Step => index.step(&work.item),
                };
                Ok(Json::of(&Anagrams {
                    anagrams: found.into_iter().map(Cow::from).collect(),
                    task_id: task_id(work.lease, ExecutorKind::Finder).into(),
                    word: Cow::from(&work.item),
                }))
            }
            Search::Phrases { puzzle, counts_only } => {
                let Branch { path, end } = serde_json::from_str(&work.item)?;
                let Harvest { found, count, rest } = puzzle.search(&phrases::Branch { path, end }, *counts_only);
                let rest = rest.into_iter().map(|phrases::Branch { path, end }| Branch { path, end }).collect();
                Ok(Json::of(&Phrases { count, found, rest }))
            }
        }
    }
}

/// Looks up a word's meaning.
pub struct Definer {
    definitions: Arc<Definitions>,
    glossaries: PerSpec<Arc<Definitions>>,
    server: Server,
}

impl Definer {
    /// `definitions` are for the jobs that bring no glossary.
    pub fn new(definitions: Definitions) -> Definer {
        Definer { definitions: definitions.into(), glossaries: PerSpec::default(), server: Server::default() }
    }

    fn prepare(&self, work: &Work, stop: &Stop) -> anyhow::Result<Arc<Definitions>> {
        let DefinerSpec { glossary: Some(blob) } = work.spec.parse()? else { return Ok(self.definitions.clone()) };
        Ok(Definitions::from_glossary(&fetch(&self.server, work, &blob, stop)?)?.into())
    }
}

impl Runner for Definer {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let define = |definitions: &Arc<Definitions>| {
            Ok(Json::of(&Definition {
                definition: definitions.define(&work.item).map_or(NOT_A_WORD.into(), Cow::from),
                task_id: task_id(work.lease, ExecutorKind::Definer).into(),
                word: Cow::from(&work.item),
            }))
        };
        self.glossaries.run(work, stop, || self.prepare(work, stop), define)
    }

    fn set_contact(&self, contact: Contact) {
        self.server.set_contact(contact);
    }
}

/// What has been made from the newest specs, which all slots share.
struct PerSpec<T>(RwLock<VecDeque<(Json, Arc<T>)>>);

impl<T> Default for PerSpec<T> {
    fn default() -> Self {
        PerSpec(RwLock::default())
    }
}

impl<T> PerSpec<T> {
    /// Runs a member on what `prepare` has made of its spec, now or earlier.
    fn run(
        &self,
        work: &Work,
        stop: &Stop,
        prepare: impl FnOnce() -> anyhow::Result<T>,
        run: impl FnOnce(&T) -> anyhow::Result<Json>,
    ) -> anyhow::Result<Outcome> {
        match self.get(&work.spec, prepare) {
            Ok(prepared) => run(&prepared).map(Outcome::Succeeded),
            Err(error) if stop.is_asked() => Ok(Outcome::Interrupted(Json::of(&error.to_string()))),
            Err(error) => Err(error),
        }
    }

    fn get(&self, spec: &Json, prepare: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<Arc<T>> {
        let find = |kept: &VecDeque<(Json, Arc<T>)>| {
            kept.iter().find_map(|(known, prepared)| (known == spec).then(|| prepared.clone()))
        };
        if let Some(prepared) = find(&self.0.read()) {
            return Ok(prepared);
        }
        // The other slots wait here while one prepares it.
        let mut kept = self.0.write();
        if let Some(prepared) = find(&kept) {
            return Ok(prepared);
        }
        let prepared = Arc::new(prepare()?);
        kept.push_front((spec.clone(), prepared.clone()));
        kept.truncate(SPECS_KEPT);
        Ok(prepared)
    }
}

/// One of the job's files, from the server.
fn fetch(server: &Server, work: &Work, blob: &str, stop: &Stop) -> anyhow::Result<Vec<u8>> {
    server.request(stop, |rest| {
        let mut content = rest.request("GET", &format!("/executor/jobs/{}/blobs/{blob}", work.member.job), ())?;
        let mut bytes = Vec::new();
        copy_checked(&mut content, blob, &mut bytes).map_err(|error| rest.while_receiving(error))?;
        Ok(bytes)
    })
}
