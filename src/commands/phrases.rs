//! `anagrammer phrases`.

use std::io::{BufWriter, Write};
use std::time::Duration;

use anagrammer_dictionary::phrases::{Printer, Puzzle};
use anagrammer_scheduler::CLOSING_TIME;
use anagrammer_unix::stdio;
use anagrammer_workloads::phrases::{FILE, Search, Spec};
use anagrammer_workloads::words::Words;
use anagrammer_workloads::{EngineBackend, Workload, advance};
use anyhow::Context;
use tokio::sync::mpsc;

use super::workload::SubmitOption;
use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::terminal::has_no_reader;
use crate::wiring::{block_on, cluster, engine, mesos};

const READER_CHECK: Duration = Duration::from_millis(100);

// The spec's own comment would otherwise become the help.
#[derive(clap::Args)]
#[command(about = "Print every anagram of a phrase, of one word or more", long_about = None)]
pub struct Arguments {
    #[command(flatten)]
    spec: Spec,
    #[command(flatten)]
    server: SubmitOption,
    #[command(flatten)]
    cluster: cluster::Options,
}

pub fn run(Arguments { spec, server, cluster }: Arguments) -> Result<(), Failure> {
    let printed = if server.needs_server(&cluster) {
        submit(spec, server, cluster)
    } else {
        block_on(search(&spec, cluster.mesos))
    };
    match printed {
        // Whoever has stopped reading has what they wanted.
        Err(failure) if has_no_reader() && !matches!(failure, Failure::Interrupted | Failure::Jobs) => Ok(()),
        other => other,
    }
}

fn submit(spec: Spec, server: SubmitOption, cluster: cluster::Options) -> Result<(), Failure> {
    let folder = server.run(spec, cluster)?;
    std::io::copy(&mut std::fs::File::open(folder.path().join(FILE))?, &mut stdio::stdout())?;
    Ok(())
}

async fn search(spec: &Spec, mesos: mesos::Options) -> Result<(), Failure> {
    let words = read_words(spec).map_err(Failure::Input)?;
    let puzzle = spec.puzzle(&words).map_err(Failure::Input)?;
    let mut interrupts = Interrupts::listen(2)?;
    let patience = if mesos.masters().is_some() { CLOSING_TIME } else { Duration::ZERO };
    let mut backend = engine::start(mesos, words, None)?;
    let mut search = Search::start(spec.query()?, None, &mut backend)?;

    // On a thread of its own, so that a reader that pauses does not stop us answering the master.
    let (outputs, queue) = mpsc::channel(4);
    let prefix = spec.prefix();
    let printing = std::thread::Builder::new().spawn(move || print(&puzzle, &prefix, queue))?;
    let searched = tokio::select! {
        searched = drive(&mut search, &mut backend, outputs) => searched.map_err(Failure::from),
        () = interrupts.first() => Err(Failure::Interrupted),
    };
    backend.close(patience).await?;
    searched?;
    printing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    if spec.count && search.is_done() {
        writeln!(stdio::stdout(), "{}", search.count())?;
    }
    Ok(())
}

fn read_words(spec: &Spec) -> anyhow::Result<Words> {
    let Some(list) = &spec.words else { return Words::read(None) };
    let path = list.path().filter(|_| list.container() == list).context("--words takes a path")?;
    Words::read(Some(path))
}

/// Ends early if the printer does, or if nobody reads what it prints.
async fn drive(search: &mut Search, backend: &mut EngineBackend, outputs: mpsc::Sender<String>) -> anyhow::Result<()> {
    // A search that finds nothing more would never learn from a write that its reader has gone.
    let mut reader_checks = tokio::time::interval(READER_CHECK);
    while !search.is_done() {
        let has_output = search.has_output();
        tokio::select! {
            advanced = advance(search, backend) => advanced?,
            Ok(room) = outputs.reserve(), if has_output => room.send(search.take_output().unwrap_or_default()),
            () = outputs.closed() => break,
            _ = reader_checks.tick() => if has_no_reader() { break },
        }
    }
    Ok(())
}

fn print(puzzle: &Puzzle, prefix: &str, mut queue: mpsc::Receiver<String>) -> std::io::Result<()> {
    let mut printer = Printer::new(puzzle, prefix, BufWriter::with_capacity(1 << 16, stdio::stdout()));
    while let Some(found) = queue.blocking_recv() {
        printer.print(&found)?;
    }
    Ok(())
}
