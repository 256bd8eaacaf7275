//! Workloads: work that makes more work as its results come in.
//!
//! A [`Workload`] decides what to run, and a [`Backend`] runs it. There are two backends, and a workload cannot tell
//! them apart:
//!
//! - [`EngineBackend`] is a scheduler in the command's own memory, which keeps nothing.
//! - [`ServerBackend`] is a server. The workload is then a job, whose one member is a small driver process on the
//!   server's machine. All that it adds is stored, so it outlives its client and a restart of the server.
//!
//! A workload saves no state. After a restart it begins again, and the backend answers what has run before with the
//! stored results. To write one, implement [`Workload`], give it a [`Kind`](anagrammer_kinds::Kind), and list that in
//! [`KINDS`].

#![warn(missing_docs)]

mod backend;
pub mod crawl;
pub mod mapreduce;
pub mod phrases;
pub mod words;

use anagrammer_kinds::{Registered, register};
use anagrammer_proto::workload::StepResult;

pub use self::backend::{Backend, EngineBackend, ServerBackend};

/// The workloads, as kinds of job.
pub const KINDS: &[Registered] =
    &[register::<crawl::Spec>(), register::<phrases::Spec>(), register::<mapreduce::Spec>()];

/// Decides what to run next from the results so far.
pub trait Workload {
    /// Opens the steps and adds the members that the results so far call for.
    fn add_members(&mut self, backend: &mut impl Backend) -> anyhow::Result<()>;

    /// Takes in a member's result. They come in any order. An error ends the workload.
    fn take_result(&mut self, result: StepResult) -> anyhow::Result<()>;

    /// Whether there is nothing left to run or to wait for.
    fn is_done(&self) -> bool;
}

/// One round: lets the workload add members, and hands it the next results. Call it until the workload is done.
///
/// It is safe to cancel, as in a `select!`.
pub async fn advance(workload: &mut impl Workload, backend: &mut impl Backend) -> anyhow::Result<()> {
    workload.add_members(backend)?;
    let results = backend.next_results().await?;
    results.into_iter().try_for_each(|result| workload.take_result(result))
}
