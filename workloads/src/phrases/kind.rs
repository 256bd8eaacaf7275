//! The phrase search as a kind of job.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anagrammer_dictionary::phrases::{Printer, Puzzle, letters_of};
use anagrammer_kinds::{Job, Kind};
use anagrammer_proto::words::PhraseQuery;
use anagrammer_spec::location::Location;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::Search;
use crate::ServerBackend;
use crate::words::{Words, affixes_of};

/// The file that the job leaves.
pub const FILE: &str = "phrases.txt";

/// Lists a phrase's anagrams in `phrases.txt`.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The phrase; case, accents and all but letters are ignored
    pub text: String,
    /// A word list, one word a line or a Hunspell .dic, in place of the built-in English
    #[arg(long, value_name = "FILE")]
    pub words: Option<Location>,
    /// At most this many words, not counting those in `containing`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_words: Option<u32>,
    /// Only words of at least this many letters
    #[arg(long, value_name = "N")]
    pub min_length: Option<u32>,
    /// Only anagrams that start with this, which need not be in the list
    #[arg(long, value_name = "WORD")]
    pub containing: Option<String>,
    /// Give only how many there are
    #[arg(long)]
    #[serde(default)]
    pub count: bool,
}

impl Spec {
    /// What the finders are to look for: the letters that `containing` leaves.
    pub fn query(&self) -> anyhow::Result<PhraseQuery> {
        let is_text = |text: &String| os_text::decode(text).to_str().is_some();
        ensure!(is_text(&self.text) && self.containing.iter().all(is_text), "the phrase is not UTF-8");
        let mut letters = Vec::from_iter(letters_of(&self.text));
        ensure!(!letters.is_empty(), "the phrase has no letters");
        let word = self.containing.as_deref().unwrap_or_default();
        for letter in letters_of(word) {
            let position = letters.iter().position(|own| *own == letter);
            letters.swap_remove(position.with_context(|| format!("the phrase lacks the {letter} for \"{word}\""))?);
        }
        letters.sort_unstable();
        Ok(PhraseQuery {
            letters: letters.into_iter().collect(),
            min_length: self.min_length.unwrap_or(1),
            max_words: self.max_words,
            counts_only: self.count,
        })
    }

    /// The words that fit, numbered as the finders number them.
    pub fn puzzle(&self, words: &Words) -> anyhow::Result<Puzzle> {
        let query = self.query()?;
        Puzzle::new(&words.list, &query.letters, query.min_length, query.max_words).map_err(anyhow::Error::msg)
    }

    /// What each line starts with.
    pub fn prefix(&self) -> String {
        let contained = self.containing.iter().flat_map(|text| text.split_whitespace());
        contained.map(|word| word.to_lowercase() + " ").collect()
    }
}

impl Kind for Spec {
    const NAME: &str = "phrases";
    const IS_WORKLOAD: bool = true;

    fn check(&mut self, _: &Path) -> anyhow::Result<()> {
        self.query().map(drop)
    }

    fn title(&mut self) -> String {
        Self::NAME.into()
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.words.iter_mut().collect()
    }

    fn companions(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok(affixes_of(self.words.as_ref()))
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let mut backend = ServerBackend::connect(job)?;
        let words = Words::fetch(self.words.as_ref(), job, &backend)?;
        let puzzle = self.puzzle(&words)?;
        let mut search = Search::start(self.query()?, words.share(&backend)?, &mut backend)?;

        let mut file = File::create(job.output.join(FILE))?;
        let mut printer = Printer::new(&puzzle, &self.prefix(), BufWriter::with_capacity(1 << 16, &file));
        backend.run(&mut search, |search| {
            while let Some(found) = search.take_output() {
                printer.print(&found)?;
            }
            Ok(())
        })?;
        drop(printer);
        if self.count {
            writeln!(file, "{}", search.count())?;
        }
        Ok(json!({"count": u64::try_from(search.count()).unwrap_or(u64::MAX)}))
    }
}
