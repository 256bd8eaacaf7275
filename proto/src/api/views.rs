use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Origin;
use crate::command::Output;
use crate::files::FileEntry;
use crate::job::{JobId, Json};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    /// The first job's id.
    pub id: JobId,
    /// Every job's id, in the order given.
    pub ids: Vec<JobId>,
}

/// Of a job or a member. `skipped` means that a job which it comes after did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
}

impl State {
    pub const ALL: [State; 6] =
        [State::Queued, State::Running, State::Succeeded, State::Failed, State::Cancelled, State::Skipped];

    pub fn is_over(self) -> bool {
        !matches!(self, State::Queued | State::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<State, String> {
        let found = State::ALL.into_iter().find(|state| state.to_string().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("\"{text}\" is none of {}", State::ALL.map(|state| state.to_string()).join(", ")))
    }
}

/// Times here and elsewhere are RFC 3339, in UTC.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    pub id: JobId,
    pub name: String,
    pub state: State,
    /// Why members that could run do not.
    pub waiting: Option<String>,
    pub counts: Counts,
    pub submitted: String,
    pub started: Option<String>,
    pub ended: Option<String>,
    pub queue: String,
    pub priority: i32,
    pub after: Vec<JobId>,
    /// For a step of a workload, the workload's job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<JobId>,
    /// For a step, the name that is unique among its parent's steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The member that has won a race.
    pub winner: Option<u32>,
    /// Hosts that could not start the program, and get no more of this job.
    pub set_aside: Vec<String>,
    #[serde(flatten)]
    pub definition: Definition,
    /// For a job of a service kind, its status, in a field that is named after the kind.
    // It takes the fields that are left over, so it must come last.
    #[serde(flatten)]
    pub service: BTreeMap<String, serde_json::Value>,
}

/// The part of a job's request that the API shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Definition {
    pub command: Vec<String>,
    pub script: Option<String>,
    pub kind: Option<String>,
    pub spec: Option<serde_json::Value>,
    /// What `include` and `in` name.
    #[serde(rename = "in")]
    pub inputs: Vec<String>,
    pub out: Vec<String>,
    pub race: bool,
    pub cpus: f64,
    /// In MiB.
    pub mem: f64,
    pub gpus: u32,
    pub retries: u32,
    /// In seconds.
    pub timeout: Option<f64>,
    pub cwd: Option<String>,
    /// Whether it has its submitter's environment, and runs only on hosts that share their folders.
    pub here: bool,
    /// Where it was submitted, if that was by a command or by the Rust client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub local: bool,
    pub image: Option<String>,
    pub constraints: BTreeMap<String, String>,
    /// The names of the variables that the job sets, without their values.
    pub env: Vec<String>,
}

/// How many members are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub total: u32,
    pub queued: u32,
    pub running: u32,
    pub succeeded: u32,
    /// Of those that succeeded, the ones that took over an earlier result and did not run.
    #[serde(default)]
    pub reused: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub skipped: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: JobView,
    /// What a job's only member returned, or a race's winner.
    pub value: Option<Json>,
    /// The first members, or a race's winner alone.
    pub members: Vec<MemberView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobPage {
    /// Newest first.
    pub jobs: Vec<JobView>,
    /// The `before` that gives the next page, if there is one.
    pub next: Option<JobId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberPage {
    pub job: JobView,
    pub members: Vec<MemberView>,
    /// The `from` that gives the next page, if there is one.
    pub next: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberView {
    /// Its position in the job, from 0.
    pub index: u32,
    /// Its array index or line.
    pub item: Option<String>,
    pub state: State,
    /// Where it runs now.
    pub host: Option<String>,
    /// The attempts that are over, oldest first.
    pub attempts: Vec<AttemptView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttemptView {
    /// From 1.
    pub number: u32,
    /// How it ended.
    pub outcome: AttemptOutcome,
    pub host: String,
    pub started: Option<String>,
    pub ended: String,
    pub seconds: Option<f64>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub error: Option<String>,
    pub stdout: Output,
    pub stderr: Output,
    /// The JSON that the job returned. With `values=false`, one over 4 KiB is left out.
    pub value: Option<Json>,
    pub files: Vec<FileEntry>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AttemptOutcome {
    /// It did what it was to do.
    Succeeded,
    /// It failed by itself.
    Failed,
    /// Its host could not start it.
    Unstartable,
    /// Its host was in trouble.
    #[serde(rename = "host fault")]
    HostFault,
    /// It was stopped from outside.
    Interrupted,
    /// Its executor was lost.
    Lost,
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl AttemptView {
    /// How it ended, in a few words.
    pub fn ending(&self) -> String {
        match (&self.error, self.exit_code, self.signal) {
            (Some(error), ..) => error.clone(),
            (_, Some(code), _) => format!("exit code {code}"),
            (_, _, Some(signal)) => format!("killed by signal {signal}"),
            _ => self.outcome.to_string(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueView {
    pub name: String,
    pub cap: Option<u32>,
    pub backlog: Option<u32>,
    pub paused: bool,
    /// Members that are ready to run.
    pub queued: u64,
    pub running: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentView {
    pub id: String,
    pub host: String,
    /// The most that it has offered at once.
    pub cpus: f64,
    pub mem: f64,
    pub gpus: f64,
    /// What our leases hold of that.
    #[serde(default)]
    pub cpus_in_use: f64,
    #[serde(default)]
    pub mem_in_use: f64,
    pub leases: usize,
    pub attributes: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerView {
    pub version: String,
    pub host: String,
    /// Whether it was started for its own machine, so that its own user's jobs run `here` by default.
    pub alone: bool,
    /// The state of the connection to Mesos, if there is to be one.
    pub master: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct KindView {
    pub name: String,
    pub cpus: f64,
    pub mem: f64,
    /// Whether its members run until they are stopped.
    pub lasting: bool,
    /// The JSON Schema of its `spec`.
    pub schema: serde_json::Value,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub server: ServerView,
    pub queues: Vec<QueueView>,
    /// The first hundred by name.
    pub agents: Vec<AgentView>,
    /// This and the next three are of all agents.
    pub agent_count: usize,
    pub cpus: f64,
    pub cpus_in_use: f64,
    pub leases: usize,
    /// How many members finished in each of the last 120 seconds, oldest first.
    pub throughput: Vec<u64>,
}
