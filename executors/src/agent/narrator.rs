//! Tells the sandbox's stderr what each task has run. Anyone who can see the cluster can read that, so it gets no
//! arguments and no output.

use std::collections::HashMap;
use std::sync::Arc;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Member, Outcome};
use anagrammer_proto::lease::{Contact, LeaseId};
use anagrammer_proto::time::Time;
use anagrammer_spec::units::counted;
use parking_lot::Mutex;

use crate::lease_loop::Work;
use crate::{Runner, Stop};

const FAILURES_TOLD: u64 = 20;

pub fn say(line: impl std::fmt::Display) {
    anagrammer_unix::say!("{} {line}", Time::now().rfc3339());
}

pub struct Narrator {
    runner: Arc<dyn Runner>,
    tallies: Mutex<HashMap<LeaseId, Tally>>,
}

struct Tally {
    ran: u64,
    failed: u64,
    jobs: (JobId, JobId),
}

impl Narrator {
    pub fn new(runner: Arc<dyn Runner>) -> Narrator {
        Narrator { runner, tallies: Mutex::default() }
    }

    pub fn sum_up(&self, lease: LeaseId) -> String {
        self.tallies.lock().remove(&lease).map_or(
            "It ran nothing.".into(),
            |Tally { ran, failed, jobs: (first, last) }| {
                let jobs = if first == last { format!("job {first}") } else { format!("jobs {first} to {last}") };
                format!("It ran {} of {jobs}, and {failed} did not succeed.", counted(ran, "member"))
            },
        )
    }
}

impl Runner for Narrator {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let (outcome, Member { job, index }, mut tallies) =
            (self.runner.run(work, stop), work.member, self.tallies.lock());
        let tally = tallies.entry(work.lease).or_insert(Tally { ran: 0, failed: 0, jobs: (job, job) });
        (tally.ran, tally.jobs) = (tally.ran + 1, (tally.jobs.0.min(job), tally.jobs.1.max(job)));
        let how = match &outcome {
            Ok(Outcome::Succeeded(_)) => return outcome,
            Ok(Outcome::Interrupted(_)) => "was stopped".into(),
            Ok(Outcome::Unstartable(_)) => "cannot start on this host".into(),
            Ok(Outcome::HostFault(_)) => "met trouble on this host".into(),
            Ok(Outcome::Failed(result)) => {
                match result.parse::<CommandResult>().map(|result| (result.exit_code, result.signal)) {
                    Ok((Some(code @ 1..), _)) => format!("failed with exit code {code}"),
                    Ok((_, Some(signal))) => format!("was killed by signal {signal}"),
                    _ => "failed".into(),
                }
            }
            Err(error) => format!("failed: {error}"),
        };
        tally.failed += 1;
        if tally.failed <= FAILURES_TOLD {
            say(format_args!("Member {index} of job {job} {how}. `anagrammer show {job}` has more."));
        }
        outcome
    }

    fn set_contact(&self, contact: Contact) {
        self.runner.set_contact(contact);
    }
}
