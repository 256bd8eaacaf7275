//! Logs what each task has run, to the sandbox's stderr. Anyone who can see the cluster can read that, so it gets no
//! arguments and no output.

use std::collections::HashMap;
use std::sync::Arc;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Member, Outcome};
use anagrammer_proto::lease::{Contact, LeaseId};
use anagrammer_proto::mesos::TaskStatus;
use parking_lot::Mutex;

use crate::lease_loop::Work;
use crate::memory::Meter;
use crate::{Runner, Stop};

/// How many of a task's failures get a line each.
const FAILURES_LOGGED: u64 = 20;

/// A runner that counts what another one runs.
pub struct Tallying {
    runner: Arc<dyn Runner>,
    tallies: Mutex<HashMap<LeaseId, Tally>>,
}

#[derive(Default)]
struct Tally {
    members: u64,
    failed: u64,
    first_job: Option<JobId>,
    last_job: Option<JobId>,
}

impl Tallying {
    pub fn new(runner: Arc<dyn Runner>) -> Tallying {
        Tallying { runner, tallies: Mutex::default() }
    }

    pub fn log_end(&self, lease: LeaseId, status: &TaskStatus) {
        let tally = self.tallies.lock().remove(&lease).unwrap_or_default();
        tracing::info!(
            task = status.task_id.value,
            state = status.state().as_str_name(),
            members = tally.members,
            failed = tally.failed,
            first_job = tally.first_job.map(|job| job.0),
            last_job = tally.last_job.map(|job| job.0),
            "task ended"
        );
    }
}

impl Runner for Tallying {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let outcome = self.runner.run(work, stop);
        let Member { job, index } = work.member;
        let mut tallies = self.tallies.lock();
        let tally = tallies.entry(work.lease).or_default();
        tally.members += 1;
        tally.first_job.get_or_insert(job);
        tally.last_job = Some(job);
        if let Some(cause) = cause_of_failure(&outcome) {
            tally.failed += 1;
            if tally.failed <= FAILURES_LOGGED {
                tracing::info!(job = job.0, member = index, cause, "member did not succeed");
            }
        }
        outcome
    }

    fn set_contact(&self, contact: Contact) {
        self.runner.set_contact(contact);
    }

    fn meter(&self) -> Option<&Meter> {
        self.runner.meter()
    }
}

fn cause_of_failure(outcome: &anyhow::Result<Outcome>) -> Option<String> {
    Some(match outcome {
        Ok(Outcome::Succeeded(_)) => return None,
        Ok(Outcome::Interrupted(_)) => "it was stopped".into(),
        Ok(Outcome::OutOfMemory(_)) => "it was stopped for memory".into(),
        Ok(Outcome::Unstartable(_)) => "it cannot start on this host".into(),
        Ok(Outcome::HostFault(_)) => "it met trouble on this host".into(),
        Ok(Outcome::Failed(result)) => {
            let result = CommandResult::from_report(result);
            result.exit_status().filter(|_| result.exit_code != Some(0)).unwrap_or("it failed".into())
        }
        Err(error) => error.to_string(),
    })
}
