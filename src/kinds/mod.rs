//! Every kind of job. The two here run an engine of their own, which only this crate can put together.

pub mod crawl;
pub mod phrases;

use std::path::Path;
use std::sync::LazyLock;

use anagrammer_client::JobRequest;
use anagrammer_kinds::{KINDS, Registered, register};
use anagrammer_proto::kind::KindInfo;

use crate::commands::StateOption;
use crate::failure::Failure;
use crate::venue::Visit;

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
    /// Runs the job, and downloads its files into `folder`.
    pub fn run(&self, job: JobRequest, folder: &Path) -> Result<(), Failure> {
        crate::batch::run_and_fetch(&Visit::to_server(&self.state)?, job, folder)
    }
}
