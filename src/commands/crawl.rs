//! `anagrammer crawl`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_proto::words::Find;
use anagrammer_scheduler::CLOSING_TIME;
use anagrammer_spec::location::Location;
use anagrammer_spec::units::counted;
use anagrammer_unix::{os_text, say, stdio};
use anagrammer_workloads::crawl::{Crawl, GraphFile, SharedFiles, Spec, WordGraph, seed};
use anagrammer_workloads::words::{Words, definitions};
use anagrammer_workloads::{EngineBackend, Workload, advance};
use anyhow::{Context, anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::workload::SubmitOption;
use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::shorthand::is_master;
use crate::terminal::Progress;
use crate::wiring::engine::{self, Defining};
use crate::wiring::mesos::Master;
use crate::wiring::{block_on, cluster};

const WORDS_SHOWN: usize = 8;
const DEFINITION_WIDTH: usize = 70;

/// Crawl a word's anagrams, and theirs, into a graph with their meanings
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The word to start from
    #[arg(value_parser = seed)]
    word: String,
    /// Where to run: local (the default) or a Mesos master's host:port
    #[arg(value_name = "MASTER")]
    second: Option<String>,
    /// The most words to find, the seed included; 0 or none for no limit
    #[arg(value_name = "LIMIT")]
    third: Option<String>,
    /// Which words count as related
    #[arg(long, default_value = "exact", ignore_case = true, value_parser = find_parser())]
    find: Find,
    /// A word list: one word a line, or a Hunspell .dic [default: built-in English]
    #[arg(long, value_name = "FILE")]
    words: Option<PathBuf>,
    /// WordNet's database folder [default: $WNSEARCHDIR, or where it is usually installed]
    #[arg(long, value_name = "DIR")]
    wordnet: Option<PathBuf>,
    /// The file to write: .dot, .json, or a picture (.svg, .png, .pdf)
    #[arg(short, long, value_name = "FILE", default_value = "result.dot")]
    output: PathBuf,
    #[command(flatten)]
    server: SubmitOption,
    #[command(flatten)]
    cluster: cluster::Options,
}

fn find_parser() -> impl TypedValueParser<Value = Find> {
    let choices = [
        ("exact", Find::Exact, "the same letters"),
        ("within", Find::Within, "some or all of the letters"),
        ("step", Find::Step, "the same letters, or one added or removed"),
    ];
    let names = PossibleValuesParser::new(choices.map(|(name, _, help)| PossibleValue::new(name).help(help)));
    names.map(move |given| {
        let chosen = choices.into_iter().find(|(name, ..)| given.eq_ignore_ascii_case(name));
        chosen.map_or(Find::Exact, |(_, find, _)| find)
    })
}

impl Arguments {
    /// A lone argument after the word is LIMIT unless it looks like an address.
    fn take_master_and_limit(&mut self) -> anyhow::Result<usize> {
        let (master, limit) = match (self.second.take(), self.third.take()) {
            (Some(limit), None) if !is_master(&limit) => (None, Some(limit)),
            both => both,
        };
        let limit = limit.map_or(Ok(0), |text| {
            text.parse().map_err(|_| {
                anyhow!("\"{text}\" is neither a LIMIT (a whole number, 0 for none) nor a MASTER (host:port)")
            })
        })?;
        self.cluster.mesos.master = match (master, self.cluster.mesos.master.take()) {
            (Some(_), Some(_)) => bail!("the master is given twice"),
            (Some(_), None) if self.server.submit => bail!("--submit runs it where the server does, so give no MASTER"),
            (Some(text), None) => Some(text.parse::<Master>().map_err(anyhow::Error::msg)?),
            (None, flag) => flag,
        };
        Ok(limit)
    }
}

pub fn run(mut arguments: Arguments) -> Result<(), Failure> {
    let limit = arguments.take_master_and_limit().map_err(Failure::Input)?;
    if arguments.server.needs_server(&arguments.cluster) {
        submit(arguments, limit)
    } else {
        block_on(crawl(arguments, limit))
    }
}

fn submit(
    Arguments { word, find, words, wordnet, output, server, cluster, .. }: Arguments,
    limit: usize,
) -> Result<(), Failure> {
    let file = GraphFile::new(&output).map_err(Failure::Input)?;
    let name = output.file_name().unwrap_or_default();
    let spec = Spec {
        word,
        find,
        limit,
        words: words.map(Location::Path),
        wordnet: wordnet.map(Location::Path),
        file: Some(os_text::encode(name)),
    };
    let folder = server.run(spec, cluster)?;
    file.copy_from(&folder.path().join(name))?;
    Ok(writeln!(stdio::stdout(), "Wrote {}.", output.display())?)
}

async fn crawl(
    Arguments { word, find, words, wordnet, output, cluster, .. }: Arguments,
    limit: usize,
) -> Result<(), Failure> {
    let began = Instant::now();
    let file = GraphFile::new(&output).map_err(Failure::Input)?;
    let words = Words::read(words.as_deref()).map_err(Failure::Input)?;
    let definitions = definitions(wordnet).map_err(Failure::Input)?;
    let interrupts = Interrupts::listen(2)?;
    let progress = Progress::open_ended();
    let mut backend = engine::start(cluster.mesos, words, Some(Defining { definitions, seed: &word }))?;
    let mut crawl = Crawl::start(&word, find, limit, SharedFiles::default(), &mut backend)?;
    let crawled = drive(&mut crawl, &mut backend, &progress, interrupts).await;
    // With nothing known, an earlier result is worth more than a lone seed.
    let write = |crawl: &Crawl| {
        let is_worthwhile = crawl.members_done() > 0 || !output.exists();
        let written = is_worthwhile.then(|| file.write(crawl.graph())).transpose();
        written.with_context(|| format!("cannot write {}", output.display()))
    };
    // Written before the teardown, which a second Ctrl-C may cut short.
    let mut written = crawled.and_then(|()| write(&crawl));
    let known = crawl.members_done();
    let closed = backend.close(CLOSING_TIME).await.map(|last_results| {
        // One that was stopped has no result, and that is no news.
        last_results.into_iter().for_each(|result| _ = crawl.take_result(result));
    });
    if written.is_ok() && crawl.members_done() != known {
        written = write(&crawl);
    }
    progress.clear();
    let mut printed = Ok(());
    if written?.is_some() {
        printed = summarize(crawl.graph(), &output, began.elapsed());
        hint(&crawl, limit, &file, &output);
    }
    closed?;
    // A reader that has gone, as after `| head`, is no fault of the crawl.
    printed.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    if crawl.is_done() { Ok(()) } else { Err(Failure::Interrupted) }
}

/// Returns when the crawl is done or interrupted.
async fn drive(
    crawl: &mut Crawl,
    backend: &mut EngineBackend,
    progress: &Progress,
    mut interrupts: Interrupts,
) -> anyhow::Result<()> {
    while !crawl.is_done() {
        progress.set(crawl.members_done() as u64, crawl.members_known() as u64);
        tokio::select! {
            advanced = advance(crawl, backend) => advanced?,
            () = interrupts.first() => {
                progress.notice("Interrupted: writing what is known and cleaning up. Press Ctrl-C again to quit at once.");
                break;
            }
        }
    }
    Ok(())
}

fn summarize(graph: &WordGraph, output: &Path, took: Duration) -> std::io::Result<()> {
    let mut out = stdio::stdout();
    let width = graph.words().take(WORDS_SHOWN).map(|word| word.text.chars().count()).max().unwrap_or(0);
    for word in graph.words().take(WORDS_SHOWN) {
        let definition = word.definition().unwrap_or_default();
        let cut = if definition.chars().count() > DEFINITION_WIDTH { "…" } else { "" };
        writeln!(out, "{:width$}  {definition:.DEFINITION_WIDTH$}{cut}", word.text)?;
    }
    if graph.word_count() > WORDS_SHOWN {
        writeln!(out, "… and {} more", graph.word_count() - WORDS_SHOWN)?;
    }
    let words = counted(graph.word_count(), "word");
    let links = counted(graph.relation_count(), "link");
    writeln!(out, "\nWrote {words} and {links} to {} in {:.2} s.", output.display(), took.as_secs_f64())
}

fn hint(crawl: &Crawl, limit: usize, file: &GraphFile, output: &Path) {
    let graph = crawl.graph();
    if crawl.is_done() && graph.word_count() == 1 && limit != 1 && graph.find == Find::Exact {
        say!(
            "hint: \"{}\" has no exact anagram. \
             Try --find within (some of its letters) or --find step (a letter more or fewer).",
            graph.word(0).text
        );
    } else if file.is_dot() && (2..=500).contains(&graph.word_count()) {
        say!("hint: for a picture, run `dot -Tsvg -O {}`.", output.display());
    }
}
