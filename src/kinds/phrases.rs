use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anagrammer_dictionary::phrases::{Branch, Printer, Puzzle, letters_of};
use anagrammer_kinds::{Job, Kind};
use anagrammer_proto::words::{self, PhraseSpec};
use anagrammer_scheduler::CLOSING_TIME;
use anagrammer_scheduler::workloads::phrases::Search;
use anagrammer_spec::location::Location;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::wiring::block_on;
use crate::wiring::words::{Place, WordEngine, Words};

pub const FILE: &str = "phrases.txt";

/// Lists a phrase's anagrams in `phrases.txt`, on one host.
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
    fn for_finders(&self) -> anyhow::Result<PhraseSpec> {
        let is_text = |text: &String| os_text::decode(text).to_str().is_some();
        ensure!(is_text(&self.text) && self.containing.iter().all(is_text), "the phrase is not UTF-8");
        let mut letters = Vec::from_iter(letters_of(&self.text));
        ensure!(!letters.is_empty(), "the phrase has no letters");
        for (word, letter) in self.containing.iter().flat_map(|word| letters_of(word).map(move |letter| (word, letter)))
        {
            letters.swap_remove(
                letters
                    .iter()
                    .position(|own| *own == letter)
                    .with_context(|| format!("the phrase lacks the {letter} for \"{word}\""))?,
            );
        }
        letters.sort_unstable();
        Ok(PhraseSpec {
            letters: letters.into_iter().collect(),
            min_length: self.min_length.unwrap_or(1),
            max_words: self.max_words,
            counts_only: self.count,
        })
    }

    pub fn puzzle(&self, words: &Words) -> anyhow::Result<Puzzle> {
        let spec = self.for_finders()?;
        Puzzle::new(&words.list, &spec.letters, spec.min_length, spec.max_words).map_err(anyhow::Error::msg)
    }

    /// Gives the count, or `None` if it was `stopped`.
    pub async fn search(
        &self,
        (words, puzzle): (Words, Puzzle),
        place: Place,
        mut out: impl Write + Send + 'static,
        stopped: impl Future<Output = ()>,
    ) -> anyhow::Result<Option<u128>> {
        let is_remote = place.is_remote();
        let (Branch { path, end }, mut engine) = (Branch::whole(), WordEngine::start(place, words, None)?);
        engine.progress.clear();
        let mut search = Search::new(&self.for_finders()?, words::Branch(path, end));
        let contained = self.containing.iter().flat_map(|text| text.split_whitespace());
        let (prefix, (outputs, mut queue)) =
            (String::from_iter(contained.map(|word| word.to_lowercase() + " ")), mpsc::channel::<String>(4));
        // On a thread of its own, so that a reader that pauses does not stop us answering the master.
        let (report, printing) = oneshot::channel();
        let print = move || {
            let mut printer = Printer::new(&puzzle, &prefix, BufWriter::with_capacity(1 << 16, &mut out));
            let printed = std::iter::from_fn(|| queue.blocking_recv()).try_for_each(|found| printer.print(&found));
            drop(printer);
            _ = report.send(printed.map(|()| out));
        };
        std::thread::Builder::new().spawn(print).context("cannot start a thread")?;
        let searched = tokio::select! {
            searched = drive(&mut engine, &mut search, outputs) => searched.map(Some),
            () = stopped => Ok(None),
        };
        engine.engine.close(if is_remote { CLOSING_TIME } else { Duration::ZERO }, |_| Ok(())).await?;
        let Some(()) = searched? else { return Ok(None) };
        let mut out = printing.await??;
        if self.count {
            writeln!(out, "{}", search.count)?;
        }
        Ok(Some(search.count))
    }
}

/// Ends early if the printer does.
async fn drive(engine: &mut WordEngine, search: &mut Search, outputs: mpsc::Sender<String>) -> anyhow::Result<()> {
    while !search.is_done() {
        search.submit(&mut engine.engine.core);
        tokio::select! {
            records = engine.next_records(search.newest_job) => {
                records?.into_iter().try_for_each(|record| search.apply(record))?
            }
            Ok(room) = outputs.reserve(), if search.has_output() => room.send(search.take_output().unwrap_or_default()),
            () = outputs.closed() => break,
        }
    }
    Ok(())
}

impl Kind for Spec {
    const NAME: &str = "phrases";

    fn check(&mut self, _: &Path) -> anyhow::Result<()> {
        self.for_finders().map(drop)
    }

    fn title(&mut self) -> String {
        Self::NAME.into()
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.words.iter_mut().collect()
    }

    fn companions(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok(super::affixes_of(self.words.as_ref()))
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let words = Words::read(self.words.as_ref().map(|list| job.fetch(list)).transpose()?.as_deref())?;
        let (puzzle, out) = (self.puzzle(&words)?, std::fs::File::create(job.output.join(FILE))?);
        let count = block_on(self.search((words, puzzle), Place::Share(job.cpus), out, std::future::pending()))?;
        Ok(json!({"count": count.map(|count| u64::try_from(count).unwrap_or(u64::MAX))}))
    }
}
