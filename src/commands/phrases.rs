//! `anagrammer phrases`.

use std::time::Duration;

use anagrammer_kinds::Kind;
use anagrammer_unix::stdio;
use anyhow::Context;

use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::kinds::SubmitOption;
use crate::kinds::phrases::{FILE, Spec};
use crate::terminal::has_no_reader;
use crate::wiring::words::{Place, Words};
use crate::wiring::{block_on, mesos};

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
    mesos: mesos::Options,
}

pub fn run(Arguments { spec, server, mesos }: Arguments) -> Result<(), Failure> {
    if server.submit {
        let folder = server.run(spec.request())?;
        let printed = std::io::copy(&mut std::fs::File::open(folder.path().join(FILE))?, &mut stdio::stdout());
        return if has_no_reader() { Ok(()) } else { Ok(printed.map(drop)?) };
    }
    let file = spec
        .words
        .as_ref()
        .map(|list| list.path().filter(|_| list.container() == list).context("--words takes a path"));
    let words = file.transpose().and_then(Words::read).map_err(Failure::Input)?;
    let (puzzle, mut interrupts) = (spec.puzzle(&words).map_err(Failure::Input)?, Interrupts::listen(2)?);
    // A search that finds nothing more would never learn from a write that its reader has gone.
    let deserted = async {
        while !has_no_reader() {
            tokio::time::sleep(READER_CHECK).await;
        }
    };
    let stopped = async {
        tokio::select! { () = interrupts.first() => {}, () = deserted => {} }
    };
    match block_on(spec.search((words, puzzle), Place::Chosen(mesos.into()), stdio::stdout(), stopped))
        .map_err(Failure::from)
    {
        Ok(None) if interrupts.count() > 0 => Err(Failure::Interrupted),
        // Whoever has stopped reading has what they wanted.
        Err(_) if has_no_reader() => Ok(()),
        other => other.map(drop),
    }
}
