//! The crawl as a kind of job.

use std::io::Write;
use std::path::{Path, PathBuf};

use anagrammer_dictionary::{WordNet, normalize};
use anagrammer_kinds::{Job, Kind};
use anagrammer_proto::words::Find;
use anagrammer_spec::location::Location;
use anagrammer_unix::{os_text, stdio};
use anyhow::ensure;
use serde_json::{Value, json};

use super::{Crawl, GraphFile, SharedFiles};
use crate::ServerBackend;
use crate::words::{Words, affixes_of, hint_at_wordnet};

/// More would be no picture that anyone could read.
const WORDS_PRINTED: usize = 3000;

/// Crawls a word's anagrams, and prints a line of JSON for each of the first 3,000 words.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The word to start from.
    pub word: String,
    /// Related words have the same letters (`exact`), some of them (`within`), or one more or fewer (`step`).
    #[serde(default)]
    pub find: Find,
    /// The most words to find, or 0 for no limit.
    #[serde(default)]
    pub limit: usize,
    /// A word list, in place of the built-in English.
    pub words: Option<Location>,
    /// WordNet's folder. By default, the submitter's.
    pub wordnet: Option<Location>,
    /// The name of the file to leave, whose ending gives its format: `result.dot` by default.
    pub file: Option<String>,
}

/// The word in the form in which it is searched for, or what is wrong with it.
pub fn seed(text: &str) -> Result<String, String> {
    if os_text::decode(text).to_str().is_none() {
        return Err("the word is not UTF-8".into());
    }
    let word = normalize(text).map_err(|problem| format!("the word {problem}"))?;
    if word.is_empty() { Err("the word is empty".into()) } else { Ok(word.into()) }
}

impl Kind for Spec {
    const NAME: &str = "crawl";
    const IS_WORKLOAD: bool = true;

    fn check(&mut self, _: &Path) -> anyhow::Result<()> {
        self.word = seed(&self.word).map_err(anyhow::Error::msg)?;
        self.wordnet = self.wordnet.take().or_else(|| WordNet::locate().map(Location::Path));
        ensure!(self.file.as_ref().is_none_or(|name| !name.contains('/')), "file: it must be a name, not a path");
        Ok(())
    }

    fn title(&mut self) -> String {
        format!("crawl {}", self.word)
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.words.iter_mut().chain(&mut self.wordnet).collect()
    }

    fn companions(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok(affixes_of(self.words.as_ref()))
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let name = self.file.as_deref().unwrap_or("result.dot");
        let file = GraphFile::new(&job.output.join(os_text::decode(name)))?;
        let mut backend = ServerBackend::connect(job)?;
        let files = self.share_files(job, &backend)?;
        let mut crawl = Crawl::start(&self.word, self.find, self.limit, files, &mut backend)?;
        let mut printed = 0;
        backend.run(&mut crawl, |crawl| {
            let lines = Vec::from_iter((printed..WORDS_PRINTED).map_while(|number| crawl.line_for(number)));
            printed += lines.len();
            Ok(stdio::stdout().write_all(lines.concat().as_bytes())?)
        })?;
        file.create(crawl.graph())?;
        Ok(json!({"words": crawl.graph().word_count(), "links": crawl.graph().relation_count()}))
    }
}

impl Spec {
    /// Hands the server what its finders and definers need.
    fn share_files(&self, job: &Job, backend: &ServerBackend) -> anyhow::Result<SharedFiles> {
        let words = Words::fetch(self.words.as_ref(), job, backend)?;
        let wordnet = self.wordnet.as_ref().map(|folder| job.fetch(folder)).transpose()?;
        let glossary = match wordnet.or_else(WordNet::locate) {
            Some(wordnet) => words.cached_glossary(&wordnet, &self.word, job)?,
            None => {
                hint_at_wordnet();
                None
            }
        };
        let glossary = glossary.map(|glossary| backend.share(&glossary)).transpose()?;
        Ok(SharedFiles { words: words.share(backend)?, glossary })
    }
}
