use std::io::Write;
use std::path::{Path, PathBuf};

use anagrammer_dictionary::{WordNet, normalize};
use anagrammer_kinds::{Job, Kind};
use anagrammer_proto::words::Find;
use anagrammer_scheduler::workloads::crawl::Crawl;
use anagrammer_spec::location::Location;
use anagrammer_unix::{os_text, stdio};
use anyhow::ensure;
use serde_json::{Value, json};

use crate::graph_file::GraphFile;
use crate::wiring::block_on;
use crate::wiring::words::{Place, WordEngine, Words, definitions};

/// More would be no picture that anyone could read.
const WORDS_PRINTED: usize = 3000;

/// Crawls a word's anagrams on one host, and prints a line of JSON for each of the first 3,000 words.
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

pub fn seed(text: &str) -> Result<String, String> {
    if os_text::decode(text).to_str().is_none() {
        return Err("the word is not UTF-8".into());
    }
    let word = normalize(text).map_err(|problem| format!("the word {problem}"))?;
    if word.is_empty() { Err("the word is empty".into()) } else { Ok(word.into()) }
}

impl Kind for Spec {
    const NAME: &str = "crawl";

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
        Ok(super::affixes_of(self.words.as_ref()))
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let [words, wordnet] =
            [&self.words, &self.wordnet].map(|input| input.as_ref().map(|input| job.fetch(input)).transpose());
        let (words, definitions) = (Words::read(words?.as_deref())?, definitions(wordnet?)?);
        let file = GraphFile::new(&job.output.join(os_text::decode(self.file.as_deref().unwrap_or("result.dot"))))?;
        let (mut crawl, mut printed) = (Crawl::new(&self.word, self.find, self.limit), 0);
        block_on(async {
            let mut engine = WordEngine::start(Place::Share(job.cpus), words, Some((definitions, &self.word)))?;
            while !crawl.is_done() {
                engine.advance(&mut crawl).await?;
                let lines = Vec::from_iter((printed..WORDS_PRINTED).map_while(|at| crawl.line_for(at)));
                stdio::stdout().write_all(lines.concat().as_bytes())?;
                printed += lines.len();
            }
            anyhow::Ok(())
        })?;
        file.write(crawl.graph())?;
        Ok(json!({"words": crawl.graph().word_count(), "links": crawl.graph().relation_count()}))
    }
}
