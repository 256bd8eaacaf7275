//! `anagrammer executor`: what a Mesos agent starts.

use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_dictionary::{AnagramIndex, Definitions, WordList};
use anagrammer_executors::words::{Definer, Finder};
use anagrammer_executors::{Runner, agent};

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    kind: Kind,
}

#[derive(clap::Subcommand)]
enum Kind {
    Finder { words: Option<PathBuf> },
    Definer { glossary: Option<PathBuf> },
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let runner: Arc<dyn Runner> = match arguments.kind {
        Kind::Finder { words } => Arc::new(Finder(AnagramIndex::new(
            words.map_or_else(|| Ok(WordList::built_in()), |path| WordList::read(&path))?,
        ))),
        Kind::Definer { glossary } => {
            Arc::new(Definer(glossary.map_or(Ok(Definitions::Synonyms), |path| Definitions::read_glossary(&path))?))
        }
    };
    Ok(agent::serve(runner).await?)
}
