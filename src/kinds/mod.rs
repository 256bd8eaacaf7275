//! Every kind of job. The two here run an engine of their own, which only this crate can put together.

pub mod crawl;
pub mod phrases;

use std::path::PathBuf;
use std::sync::LazyLock;

use anagrammer_client::JobRequest;
use anagrammer_dictionary::WordList;
use anagrammer_kinds::{KINDS, Registered, register};
use anagrammer_spec::kind::KindInfo;
use anagrammer_spec::location::Location;
use anagrammer_transfer::Scratch;

use crate::failure::Failure;
use crate::target::{Session, StateOption};

const OWN: &[Registered] = &[register::<crawl::Spec>(), register::<phrases::Spec>()];

pub fn all() -> impl Iterator<Item = &'static Registered> {
    OWN.iter().chain(KINDS)
}

/// For those who pass jobs on and do not run them.
pub fn infos() -> &'static [KindInfo] {
    static INFOS: LazyLock<Vec<KindInfo>> = LazyLock::new(|| all().map(|kind| kind.info).collect());
    &INFOS
}

#[derive(clap::Args)]
pub struct SubmitOption {
    /// Hand the work to a running server, as one job, and wait for it here
    #[arg(long, conflicts_with = "master")]
    pub submit: bool,
    #[command(flatten)]
    state: StateOption,
}

impl SubmitOption {
    /// Runs the job, and gives a private folder with its files.
    pub fn run(&self, job: JobRequest) -> Result<Scratch, Failure> {
        let folder = Scratch::new(&std::env::temp_dir())?;
        crate::batch::run_and_fetch(&Session::to_server(&self.state)?, job, folder.path())?;
        Ok(folder)
    }
}

/// The file of affixes that must travel with a word list, if it has one.
fn affixes_of(words: Option<&Location>) -> Vec<PathBuf> {
    match words {
        Some(Location::Path(list)) => Vec::from_iter(WordList::affix_file(list)),
        _ => Vec::new(),
    }
}
