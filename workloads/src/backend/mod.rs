//! Where a workload's members run.

mod engine;
mod replay;
mod server;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::JobId;
use anagrammer_proto::workload::{Step, StepResult};
use anyhow::{Context, bail};

pub use self::engine::EngineBackend;
pub use self::server::ServerBackend;

/// Runs the members that a workload adds, and gives back their results.
pub trait Backend {
    /// Makes a job of each step, and gives their ids in the same order.
    fn open(&mut self, steps: Vec<Step>) -> anyhow::Result<Vec<JobId>>;

    /// Adds a member for each item to a [`Step::Queue`]. They are numbered from 0 in the order added, and no two of
    /// one step may have the same item.
    fn add(&mut self, step: JobId, items: impl Iterator<Item = impl AsRef<str>>) -> anyhow::Result<()>;

    /// About how many members run at once.
    fn slots(&self) -> usize;

    /// Waits for results. Safe to cancel.
    fn next_results(&mut self) -> impl Future<Output = anyhow::Result<Vec<StepResult>>>;
}

/// What a member reported if it succeeded, and otherwise why it did not.
pub(crate) fn report_of<'a, T: serde::Deserialize<'a>>(result: &'a StepResult) -> anyhow::Result<T> {
    if !result.succeeded {
        let cause = CommandResult::from_report(&result.report).error;
        bail!(cause.unwrap_or_else(|| format!("job {} failed", result.member.job)));
    }
    result.report.parse().context("its result is malformed")
}
