//! What a client sends to submit, change or retry jobs, beside the jobs themselves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Account, JobRequest, JobView, Text};
use crate::files::FileEntry;
use crate::job::{JobId, Json};

/// Jobs, with what they have in common.
#[derive(Default, Serialize)]
pub struct Submission {
    /// Set by the command line and the Rust client.
    pub submitter: Option<Submitter>,
    /// The jobs, which are accepted all or none.
    pub jobs: Vec<JobRequest>,
    /// In place of the others: the hash of an uploaded file with a submission that is too large for a request.
    pub blob: Option<String>,
}

/// The process that submits jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submitter {
    /// Its user and machine.
    pub account: Account,
    /// Whose its jobs are, unless they say otherwise.
    pub owner: Option<String>,
    /// Its working folder.
    pub folder: String,
    /// Its umask.
    pub umask: Option<u32>,
    /// Its variables, as an object. They are sent only if a job is `here`, or for planning.
    pub environment: Option<Json>,
    /// For a schedule: it has not planned the jobs, as the server is to do that at each tick, in its folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaves_planning: bool,
}

/// All that decides whether a job is `here` or `fresh`, apart from how the server was started.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlacementQuery {
    /// The job's `here`.
    pub here: bool,
    /// The job's `fresh`.
    pub fresh: bool,
    /// The job's `local`.
    pub local: bool,
    /// The submitter's. A job that comes through the API by itself has none.
    pub account: Option<Account>,
}

/// Where a job would run, and what the server can see of its submitter's files.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// Whether the job gets its submitter's folder and environment. If not, it is fresh.
    pub here: bool,
    /// Whether the server's `file:` URIs mean the same as the submitter's.
    pub is_same_machine: bool,
    /// Whether the server can read all that the submitter can.
    pub is_same_account: bool,
}

/// The next items of an open-ended job. Sending the same ones again adds nothing.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MoreItems {
    /// How many items the job has been given before these.
    pub first: u32,
    /// One for each new member. With none, the request only says that more may still come.
    #[serde(default)]
    pub items: Vec<Text>,
    /// No more will come, so the job can end.
    #[serde(default)]
    pub last: bool,
}

/// What a job was submitted with and may have been mended since. A field that is left out stays as it is.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sources {
    /// A new script, for a job that has one.
    pub script: Option<String>,
    /// A new input.
    pub input: Option<Json>,
    /// Uploaded files, in place of all that the job has.
    pub files: Option<Vec<FileEntry>>,
}

/// Which of a job's members a retry is for, and with which limits the job runs from then on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetryRequest {
    /// Only the members with one of these items, or with one of these `NAME=VALUE`. Each must mean a member that has
    /// failed or was cancelled.
    pub items: Option<Vec<Text>>,
    /// Memory for each member, in MiB or with a unit.
    pub mem: Option<Text>,
    /// The most memory that a member may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_mem: Option<Text>,
    /// How long an attempt may run, in seconds or with a unit.
    pub timeout: Option<Text>,
}

/// What to change about a job that is not over. A field that is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobUpdate {
    /// Lower runs first.
    pub priority: Option<i32>,
    /// The named queue.
    pub queue: Option<String>,
    /// Memory for each member, in MiB or with a unit.
    pub mem: Option<Text>,
    /// The most members that run at once, or 0 for as many as there is room for.
    pub max_running: Option<u32>,
}

/// The answer to a retry.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retried {
    /// The job as it is now.
    #[serde(flatten)]
    pub job: JobView,
    /// The jobs that run again: this one, unless it had succeeded, and those that were skipped because of it.
    pub reopened: Vec<JobId>,
    /// How many of this job's members are queued again.
    #[serde(default)]
    pub requeued: u32,
}
