//! What a caller may ask in a `Q` frame, and how it is answered.

use std::io::Write;

use anagrammer_client::{JobId, JobRequest};
use anagrammer_proto::job::Member;
use anagrammer_proto::pool::Members;
use serde::Deserialize;
use serde_json::{Value, json};

/// The number of the first reply, which nobody has asked for.
pub const GREETING: u64 = 0;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Make a job of calls, whose interpreters are also given these files. Gives its id.
    Open { job: Box<JobRequest>, start: Vec<String> },
    /// Store this file, and remove it. Gives its hash.
    Keep { job: JobId, file: String },
    /// Gives a file with this value, and whether the caller is to remove that.
    Fetch(String),
    /// The caller is done with a hash that it was given. There is no reply.
    Release(String),
    /// Watch the jobs of a detached pool. Gives each with its calls' numbers.
    Collect(String),
    /// Drop those of these calls that have not been handed out. Gives them.
    Withdraw(Vec<Members>),
    /// Gives the call if a host has it.
    Running(Member),
    /// These jobs get no more calls. The reply says that all so far are on disk.
    Seal(Vec<JobId>),
    /// Stop this job.
    Cancel(JobId),
    /// No call needs the results before this one any more. There is no reply.
    Forget(Member),
    /// End the pool, but for fetching values.
    Close,
}

/// Writes a line of JSON to stdout. Says whether the caller was there to take it.
pub fn reply(number: u64, outcome: anyhow::Result<Value>) -> bool {
    let reply = match outcome {
        Ok(value) => json!({"number": number, "value": value}),
        Err(error) => json!({"number": number, "error": format!("{error:#}")}),
    };
    std::io::stdout().lock().write_all(format!("{reply}\n").as_bytes()).is_ok()
}
