//! The backend of a command that runs its own scheduler, and stores nothing.

use std::time::Duration;

use anagrammer_proto::job::{JobId, Json, Outcome};
use anagrammer_proto::workload::{Step, StepResult};
use anagrammer_scheduler::Engine;
use anagrammer_scheduler::core::{Items, Job, List, MAX_LOSSES, Record, Verdict, Waiting};
use anyhow::bail;
use tokio::time::{Instant, timeout_at};

use super::Backend;

/// Work that stands still for this long says why.
const STALL: Duration = Duration::from_secs(2);

/// Runs a workload's queues on an [`Engine`].
pub struct EngineBackend {
    engine: Engine,
    steps: Vec<JobId>,
    /// When to say why nothing happens.
    stalls_at: Instant,
    /// The last reason for waiting that the user was told.
    explained: Option<Waiting>,
}

impl EngineBackend {
    /// The engine's offer sources must be attached already.
    pub fn new(engine: Engine) -> EngineBackend {
        EngineBackend { engine, steps: Vec::new(), stalls_at: Instant::now() + STALL, explained: None }
    }

    /// Gives running members `patience` to finish, and frees the cluster. Gives the results that came meanwhile.
    pub async fn close(self, patience: Duration) -> anyhow::Result<Vec<StepResult>> {
        let mut results = Vec::new();
        let keep = |records: &[Record]| {
            results.extend(records.iter().cloned().filter_map(result_of));
            Ok(())
        };
        self.engine.close(patience, keep).await?;
        Ok(results)
    }

    fn explain_wait(&mut self) {
        let waiting = self.steps.iter().find_map(|step| self.engine.core.waiting(*step));
        if let Some(reason) = waiting.as_ref().filter(|_| waiting != self.explained) {
            tracing::warn!("Waiting for {reason}.");
        }
        self.explained = waiting;
    }
}

impl Backend for EngineBackend {
    fn open(&mut self, steps: Vec<Step>) -> anyhow::Result<Vec<JobId>> {
        let mut ids = Vec::new();
        for step in steps {
            let Step::Queue(step) = step else { bail!("a job with files needs a server") };
            let mut job = Job::new(step.executor, &step.name, step.resources, step.spec, Items::List(List::default()));
            job.is_open_ended = true;
            ids.push(self.engine.core.submit(job));
        }
        self.steps.extend(&ids);
        Ok(ids)
    }

    fn add(&mut self, step: JobId, items: impl Iterator<Item = impl AsRef<str>>) -> anyhow::Result<()> {
        let items = List::from_iter(items);
        if !items.is_empty() {
            self.engine.core.append(step, items)?;
        }
        Ok(())
    }

    fn slots(&self) -> usize {
        self.engine.core.lease_count()
    }

    async fn next_results(&mut self) -> anyhow::Result<Vec<StepResult>> {
        loop {
            let records = timeout_at(self.stalls_at, self.engine.next_records()).await;
            self.stalls_at = Instant::now() + STALL;
            match records {
                Ok(records) => return Ok(records?.into_iter().filter_map(result_of).collect()),
                Err(_) => self.explain_wait(),
            }
        }
    }
}

/// A member's one result, if that is what the record is.
fn result_of(record: Record) -> Option<StepResult> {
    let attempt = match record {
        Record::Attempted(attempt) if attempt.last => attempt,
        _ => return None,
    };
    let (succeeded, report) = match attempt.verdict {
        Verdict::Ran(Outcome::Succeeded(report)) => (true, report),
        Verdict::Ran(other) => (false, other.result().clone()),
        Verdict::Lost(cause) => (false, Json::of(&format!("gave up after {MAX_LOSSES} attempts: {cause}"))),
    };
    Some(StepResult { member: attempt.member, succeeded, report })
}
