//! What the API shows of jobs, members, queues and hosts.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NeedView, Origin, Params};
use crate::command::Output;
use crate::files::FileEntry;
use crate::job::{JobId, Json};
use crate::row;

/// The reply to a submission.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    /// The first job's id, unless the jobs have `at` or `cron`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<JobId>,
    /// Every job's id, in the order given.
    pub ids: Vec<JobId>,
    /// For jobs with `at` or `cron`: the schedules that will submit them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<super::ScheduleView>,
}

/// How far a job or a member has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It waits for room, for an earlier job, or for its next attempt.
    Queued,
    /// It runs. A job runs while any of its members does.
    Running,
    /// It has ended well.
    Succeeded,
    /// It has failed, and has no retries left.
    Failed,
    /// It was stopped by a user, by its job's halt, or by the winner of its race.
    Cancelled,
    /// Something that it needs did not succeed. A job is skipped if some members were, and all others succeeded.
    Skipped,
}

impl State {
    /// Every state.
    pub const ALL: [State; 6] =
        [State::Queued, State::Running, State::Succeeded, State::Failed, State::Cancelled, State::Skipped];

    /// Whether nothing more will happen, short of a retry.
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

/// A job as the API shows it. Times here and elsewhere are RFC 3339, in UTC.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    /// Ids rise in order of submission, and are never used again.
    pub id: JobId,
    /// The name that it was given, or else its program's.
    pub name: String,
    /// Whose it is.
    #[serde(default)]
    pub owner: String,
    /// How far it has come.
    pub state: State,
    /// Why its waiting members have not started, as a phrase for people.
    pub waiting: Option<String>,
    /// Whether a user keeps its members from starting, by a hold on it or on its workload.
    #[serde(default)]
    pub held: bool,
    /// Whether it starts nothing more, and ends once its running members have. A cancelled job is so for a while.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopping: bool,
    /// Why the server has given it up, if that was not for a member's failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// How many of its members are in each state.
    pub counts: Counts,
    /// Whether it has not been told that all its items have come. If it is over, its list was cut short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_ended: bool,
    /// When the server accepted it.
    pub submitted: String,
    /// When its first member was handed to a host.
    pub started: Option<String>,
    /// When it ended.
    pub ended: Option<String>,
    /// The queue that it is in.
    pub queue: String,
    /// Lower runs first.
    pub priority: i32,
    /// The jobs that must succeed before it starts, or of which its members need members.
    pub after: Vec<JobId>,
    /// The jobs that must be over before it starts, whatever their outcome.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after_any: Vec<JobId>,
    /// For a job that was skipped, the one of those that did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped_for: Option<JobId>,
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
    /// The MiB that its members get now, while that is more than `mem` because some were stopped for memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mem_grown: Option<f64>,
    /// What was submitted.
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
    /// The program and its arguments, or a script's arguments.
    pub command: Vec<String>,
    /// The shell that runs the command, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// What stands for a member's line or index in the command, if members have such.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placeholder: Option<String>,
    /// The names of its members' parameters, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<String>,
    /// For a job of calls: the function that its members call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The script's text.
    pub script: Option<String>,
    /// The built-in kind of job, if it is one.
    pub kind: Option<String>,
    /// What that kind is to do, without passwords.
    pub spec: Option<serde_json::Value>,
    /// The shell command that runs once on each host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// What `include` and `in` name.
    #[serde(rename = "in")]
    pub inputs: Vec<String>,
    /// Which files come back, or the URIs to which they are delivered.
    pub out: Vec<String>,
    /// Whether the first member with an answer ends the job.
    pub race: bool,
    /// The most members that run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    /// The least time between two starts, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<f64>,
    /// When it starts no more members, as in `soon,fail=3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<String>,
    /// Cpus for each member.
    pub cpus: f64,
    /// Memory for each member, in MiB.
    pub mem: f64,
    /// The most memory that a member may use, in MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_mem: Option<f64>,
    /// GPUs for each member.
    pub gpus: u32,
    /// How often a failed member runs again.
    pub retries: u32,
    /// How long an attempt may run, in seconds.
    pub timeout: Option<f64>,
    /// The folder in which members run. Without one, each gets a new folder.
    pub cwd: Option<String>,
    /// Whether it has its submitter's environment, and runs only on hosts that share their folders.
    pub here: bool,
    /// Whether it is a step of a workflow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_step: bool,
    /// Where it was submitted, if that was by a command or by the Rust client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Whether it runs only on the server's own machine.
    pub local: bool,
    /// The Docker image in which it runs.
    pub image: Option<String>,
    /// The attributes that a host must have.
    pub constraints: BTreeMap<String, String>,
    /// The names of the variables that the job sets, without their values.
    pub env: Vec<String>,
}

/// How many members are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// All the job's members.
    pub total: u32,
    /// Those that wait.
    pub queued: u32,
    /// Those that run now.
    pub running: u32,
    /// Those that have ended well.
    pub succeeded: u32,
    /// Of those that succeeded, the ones that took over an earlier result and did not run.
    #[serde(default)]
    pub reused: u32,
    /// Those that have failed for good.
    pub failed: u32,
    /// Those that a cancel, a halt or a race's winner left without a result.
    pub cancelled: u32,
    /// Those that never ran, as a job or a member that they need did not succeed.
    pub skipped: u32,
}

/// A job, with its first members.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobDetail {
    /// The job.
    #[serde(flatten)]
    pub job: JobView,
    /// What a job's only member returned, or a race's winner.
    pub value: Option<Json>,
    /// The first members, or a race's winner alone.
    pub members: Vec<MemberView>,
}

/// One page of the list of jobs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobPage {
    /// Newest first.
    pub jobs: Vec<JobView>,
    /// The `before` that gives the next page, if there is one.
    pub next: Option<JobId>,
}

/// One page of a job's members.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberPage {
    /// The job, at the same moment.
    pub job: JobView,
    /// In index order.
    pub members: Vec<MemberView>,
    /// The `from` that gives the next page, if there is one.
    pub next: Option<u32>,
}

/// One member of a job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberView {
    /// Its position in the job, from 0.
    pub index: u32,
    /// Its array index or line. A batch's are joined by spaces, and with parameters alone it is `lr=0.1 depth=3`.
    pub item: Option<String>,
    /// Its indexes or lines, unless it has exactly one: several in a batch, or none beside its parameters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Vec<String>>,
    /// Its parameters' values, by name.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// How far it has come.
    pub state: State,
    /// Where it runs now.
    pub host: Option<String>,
    /// While it runs, for how long it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// While it is queued, one of the things that it needs and that have yet to succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<NeedView>,
    /// If it was skipped, the first thing that it needs to have ended without success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped_for: Option<NeedView>,
    /// The attempts that are over, oldest first.
    pub attempts: Vec<AttemptView>,
}

impl MemberView {
    /// Names the member in a message or a tag, as in `a.txt lr=0.1`. `None` in a job without items.
    pub fn label(&self) -> Option<String> {
        let params = self.params.iter().map(|(name, value)| (name, value.as_str()));
        self.item.as_ref().map(|_| row::label(&row::plain_values(&self.item, &self.items), params))
    }

    /// Why it has not run, as a phrase for people, if that is because of something that it needs.
    pub fn obstacle(&self) -> Option<String> {
        let waiting = self.waits_for.as_ref().map(|need| format!("waits for {need}"));
        waiting.or_else(|| self.skipped_for.as_ref().map(NeedView::failure))
    }

    /// Its item as a [row] of values, for a job with these parameters. `None` if it has other parameters, or no item.
    pub fn row(&self, names: &[String]) -> Option<String> {
        let mut values = row::plain_values(&self.item, &self.items);
        for name in names {
            values.push(self.params.get(name)?);
        }
        (self.item.is_some() && self.params.len() == names.len()).then(|| row::join(values))
    }
}

/// One finished try at running a member.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttemptView {
    /// Which of the member's attempts it is, from 1.
    pub number: u32,
    /// How it ended.
    pub outcome: AttemptOutcome,
    /// Where it ran.
    pub host: String,
    /// When its process started, if the host has reported that.
    pub started: Option<String>,
    /// When it ended, or when the server gave it up.
    pub ended: String,
    /// How long it ran.
    pub seconds: Option<f64>,
    /// The cpu time of its processes.
    #[serde(default)]
    pub cpu_seconds: Option<f64>,
    /// The most memory that they used at once, in MiB, with shared pages once and without file cache.
    #[serde(default)]
    pub peak_mib: Option<f64>,
    /// Its process's exit status.
    pub exit_code: Option<i32>,
    /// The signal that killed its process.
    pub signal: Option<i32>,
    /// What else went wrong, such as a timeout or a missing file.
    pub error: Option<String>,
    /// How it ended, as a phrase for people.
    #[serde(default)]
    pub ending: String,
    /// What `{%}` stood for, if the job's `member_env` has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<u32>,
    /// What it wrote to stdout.
    pub stdout: Output,
    /// What it wrote to stderr.
    pub stderr: Output,
    /// The JSON that the job returned. With `values=false`, one over 4 KiB is left out.
    pub value: Option<Json>,
    /// The length of that JSON. It tells `null` and a value that is left out from no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_bytes: Option<u64>,
    /// The files that it left.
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
    /// It was stopped because its host was short of memory.
    #[serde(rename = "out of memory")]
    OutOfMemory,
    /// Its executor was lost.
    Lost,
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// A named queue, with its rules and its load.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueView {
    /// What jobs give as their `queue`.
    pub name: String,
    /// The most members that run at once.
    pub cap: Option<u32>,
    /// The most members that may wait.
    pub backlog: Option<u32>,
    /// Whether it starts nothing.
    pub paused: bool,
    /// Queues that have work share the hosts in proportion to this.
    pub weight: f64,
    /// Its part of what all queues have run lately, from 0 to 1.
    pub share: f64,
    /// Members that are ready to run.
    pub queued: u64,
    /// Members that run now.
    pub running: u64,
}

/// A host that can run jobs: a Mesos agent, a worker, or the server's own machine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentView {
    /// Mesos's id for it, or ours for a host without Mesos.
    pub id: String,
    /// Its host name.
    pub host: String,
    /// The most cpus that it has offered at once.
    pub cpus: f64,
    /// The most memory that it has offered at once, in MiB.
    pub mem: f64,
    /// The most GPUs that it has offered at once.
    pub gpus: f64,
    /// The cpus that our leases hold.
    #[serde(default)]
    pub cpus_in_use: f64,
    /// The memory that our leases hold, in MiB.
    #[serde(default)]
    pub mem_in_use: f64,
    /// The memory that their members were last measured to use, in MiB.
    #[serde(default)]
    pub mem_measured: f64,
    /// The GPUs that our leases hold.
    #[serde(default)]
    pub gpus_in_use: f64,
    /// How many slots we hold on it.
    pub leases: usize,
    /// Whether it starts nothing more: a user has drained it, or it is a worker that is about to exit.
    #[serde(default)]
    pub drained: bool,
    /// Whether it is a worker whose connection has broken, and that has yet to be given up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub away: bool,
    /// When it reaches its time limit, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends: Option<String>,
    /// What a job's constraints are matched against.
    pub attributes: BTreeMap<String, String>,
}

/// What a server says of itself.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerView {
    /// Its version of Anagrammer.
    pub version: String,
    /// The name of its machine.
    pub host: String,
    /// Whether it was started for its own machine, so that its own user's jobs run `here` by default.
    pub alone: bool,
    /// `connected` or `disconnected`, if it was started with a Mesos master.
    pub master: Option<String>,
    /// How a browser reaches it from beyond loopback: `https` with `--tls-cert`, or else `http` with `--plain-http`.
    pub browser_scheme: Option<String>,
    /// Whether the token that asked may only read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

/// A built-in kind of job.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct KindView {
    /// What jobs give as their `kind`.
    pub name: String,
    /// The cpus that a member takes by default.
    pub cpus: f64,
    /// The memory that a member takes by default, in MiB.
    pub mem: f64,
    /// Whether its members run until they are stopped.
    pub lasting: bool,
    /// The JSON Schema of its `spec`.
    pub schema: serde_json::Value,
}

/// The server's load, as the web UI's first page shows it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    /// The server itself.
    pub server: ServerView,
    /// Every queue.
    pub queues: Vec<QueueView>,
    /// The first hundred hosts, by name.
    pub agents: Vec<AgentView>,
    /// How many hosts there are.
    pub agent_count: usize,
    /// How many of them are away.
    #[serde(default)]
    pub agents_away: usize,
    /// How many hosts have been lost in the last hour.
    #[serde(default)]
    pub agents_lost: usize,
    /// The cpus of all hosts.
    pub cpus: f64,
    /// The cpus that our leases hold, on all hosts.
    pub cpus_in_use: f64,
    /// How many slots we hold, on all hosts.
    pub leases: usize,
    /// How many members finished in each of the last 120 seconds, oldest first.
    pub throughput: Vec<u64>,
}
