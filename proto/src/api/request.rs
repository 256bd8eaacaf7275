//! What a client asks for: a job, a change to a queue, or a number of copies.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Link, Literal, Missed, Origin, Overlap, Params, PlacementQuery, Submitter, Table};
use crate::call::CallSpec;
use crate::files::FileEntry;
use crate::job::Json;

/// What each member gets unless its job says otherwise.
pub const DEFAULT_CPUS: f64 = 1.0;
/// The same for memory.
pub const DEFAULT_MEBIBYTES: f64 = 128.0;

/// The weight of a queue that has been given none.
pub const DEFAULT_WEIGHT: f64 = 1.0;

/// The shell of a job that asks for one and names none.
pub const DEFAULT_SHELL: &str = "sh";

/// A job to run. It needs `command`, `script`, or `kind` and `spec`; all else is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobRequest {
    /// Shown in listings and to everyone who can see the Mesos cluster. By default, the program's name.
    pub name: Option<String>,
    /// The program and its arguments. No shell is added, unless `shell` says so.
    pub command: Vec<Text>,
    /// A shell that is to run `command`, joined by spaces. `true` means `sh`.
    #[serde(deserialize_with = "shell", skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// A script, run by `sh` unless its first line is `#!...`. `command` is then its arguments.
    #[schemars(extend("format" = "text"))]
    pub script: Option<String>,
    /// A built-in kind of job, in place of a command. `/api/v1/kinds` lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// What that kind is to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Json>,
    /// A job in another program's format, which the server translates.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub foreign: Option<Json>,
    /// Makes it a job of function calls, whose command starts an interpreter. A pool sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub calls: Option<CallSpec>,
    /// The first member to exit 0 having printed something wins, and the others are stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub race: bool,
    /// One member for each index in `FIRST-LAST[:STEP]`, or in several such ranges and numbers with commas between.
    pub array: Option<Text>,
    /// One member for each of these. Without a placeholder in `command`, it is the last argument.
    pub items: Option<Vec<Text>>,
    /// One member for each file that matches one of these patterns: other jobs' outputs, or files on disk.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub each: Vec<Text>,
    /// For an `each` whose files are not known beforehand: who makes them. Planning fills this in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub fed_by: Option<FedBy>,
    /// Give each member up to this many of the items or indexes. An argument with `{}` is repeated for each.
    #[serde(deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub batch: Option<u32>,
    /// A text that stands for the item in place of `{}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placeholder: Option<String>,
    /// A list of values for each name. There is one member for each combination, and the last name varies fastest. A
    /// member has its values as `{NAME}` and `$ANAGRAMMER_PARAM_NAME`.
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params<Vec<Literal>>,
    /// One member for each row, whose values are its parameters. The rows are objects, or lists of which the first has
    /// the names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    /// Says that each of `items` is several values with NUL between, and names the last of them as parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<String>>,
    /// More items will be posted to `/jobs/{id}/items`, so the job does not end until it is told that they have all come.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open_ended: bool,
    /// Each member reads on stdin what was put to its `stdin` route before its item was posted. This needs `open_ended`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pipe: bool,
    /// The most members that run at once. By default, and with 0, as many as there is room for.
    #[serde(deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    /// The least time between the starts of two members, in seconds or with a unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Text>,
    /// Start no more members once this many have failed. `now,fail=N` also stops those that run. In place of `fail`,
    /// `success` and `done` count other results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Text>,
    /// Cpus for each member: 1 by default.
    #[serde(deserialize_with = "optional_number")]
    pub cpus: Option<f64>,
    /// Memory for each member, in MiB or with a unit: 128 by default.
    pub mem: Option<Text>,
    /// A member that uses more memory than this is killed, and fails. There is no such limit by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_mem: Option<Text>,
    /// Gpus for each member: none by default.
    #[serde(deserialize_with = "number")]
    pub gpus: u32,
    /// Lower runs first: 2 by default.
    #[serde(deserialize_with = "optional_number")]
    pub priority: Option<i32>,
    /// A named queue, which can be capped and paused: `default` by default.
    pub queue: Option<String>,
    /// Whose job it is, for fair turns and listings. By default the submitter's, or through the API the server's user's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// How often a failed member runs again: never by default.
    #[serde(deserialize_with = "number")]
    pub retries: u32,
    /// The wait before the first retry, doubled for each further one: 1s by default.
    pub backoff: Option<Text>,
    /// What a member leaves running in the background is not killed when it ends. `parallel` sets this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_background: bool,
    /// How long an attempt may run, in seconds or with a unit.
    pub timeout: Option<Text>,
    /// Jobs that must succeed first: ids, or names in the same batch or of earlier jobs.
    #[serde(deserialize_with = "one_or_many")]
    pub after: Vec<Text>,
    /// Jobs with the same items. Each member waits only for the member that has its item.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub after_each: Vec<Text>,
    /// Jobs that must be over first, whatever their outcome.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub after_any: Vec<Text>,
    /// For each earlier job, named as in `after`, which members need which of its members. If it is in `after` too,
    /// the members that have no link to it wait for all of it. These are filled in from `in`, `out` and `after_each`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, Vec<Link>>,
    /// Variables for the job: its only ones, unless it is `here`. The API never shows the values again.
    pub env: BTreeMap<String, Text>,
    /// Variables whose values take placeholders. `{%}` by itself is the member's slot on its host, from 1.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub member_env: BTreeMap<String, Text>,
    /// A folder that exists wherever the job may run. By default each member gets a fresh one.
    pub cwd: Option<String>,
    /// Run in the submitter's folder and environment, on any host. Through the API, `cwd` names the folder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub here: bool,
    /// Run in a new folder with the declared files, and with `env` alone. Through the API this is the default.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    /// Run only on the server's own machine.
    pub local: bool,
    /// Run only where `hostname`, or the named attribute, has this value.
    pub constraints: BTreeMap<String, Text>,
    /// A Docker image to run in. Only Mesos agents with image support can run such a job.
    pub image: Option<String>,
    /// Files and folders that every member finds in its folder.
    pub include: Vec<String>,
    /// A shell command that runs once on each host, in a folder with the includes. Members find what it makes there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// Files, folders or URIs for each member, with placeholders.
    #[serde(rename = "in")]
    pub inputs: Vec<String>,
    /// Which new files come back (all by default), or URIs to deliver them to. For a kind, where its result goes.
    #[serde(rename = "out")]
    pub outputs: Vec<String>,
    /// The uploaded files that `include` and `in` choose from. The command line fills this in.
    pub files: Vec<FileEntry>,
    /// Set by planning: the earlier jobs, named as in `links`, whose declared files it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub file_makers: Vec<String>,
    /// Set by planning, and never sent: the files and folders on disk that `in` names or matches.
    #[serde(skip)]
    pub sources: Option<Vec<String>>,
    /// Any JSON. The job reads it on stdin, or from the file named in `$ANAGRAMMER_INPUT`.
    pub input: Option<Json>,
    /// Keep all of stdout and stderr, whatever the server's limit. `run --submit` sets this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub whole_output: bool,
    /// Reuse the result of an earlier member that was given the same, if its outputs are as it left them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resume: bool,
    /// The name of the workflow that this job is a step of. The command line gives the job file's path. A step's member
    /// starts without its former outputs, and what it leaves when it fails is moved aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<String>,
    /// Submit it later, once: at `14:30`, `2027-03-01 09:00`, a time in RFC 3339, or in `+2h`. This makes a schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// Submit it whenever this cron expression matches. This makes a schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// The zone of `at` or `cron`, such as `Europe/Paris`: the submitter's by default, and UTC through the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// What a tick of `cron` does while the last one's jobs are not over: `skip` by default, or `allow`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
    /// What becomes of ticks that the server has missed: they fire `once` by default, or with `skip` not at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<Missed>,
    /// Submitting the same job with the same key again gives the first one's id, and adds nothing.
    pub key: Option<String>,
    /// A shell command that the server runs when the job ends, with the job's JSON on stdin.
    pub on_end: Option<String>,
    /// A URL to which the server posts the job's JSON when it ends.
    pub webhook: Option<String>,
    /// Where its script, input and includes were read from. The server adds the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub origin: Option<Origin>,
}

/// How an open-ended job gets its items: one for each file that other jobs' members leave, as they succeed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FedBy {
    /// A file that matches one of these, or the folder above it that does, becomes an item unless it is one already.
    pub patterns: Vec<String>,
    /// The jobs that leave the files, named as in `links`. When they are all over, there are no more items.
    pub jobs: Vec<String>,
}

impl JobRequest {
    /// Whether it waits for other jobs or their members, which may yet make its files.
    pub fn has_earlier_jobs(&self) -> bool {
        !self.after.is_empty() || !self.after_any.is_empty() || !self.links.is_empty()
    }

    /// Whether its client is to give it more items. A step that is fed gets them from the server, and a pool's job
    /// over the pool's connection.
    pub fn awaits_items_from_client(&self) -> bool {
        self.open_ended && self.fed_by.is_none() && self.calls.is_none()
    }

    /// The part of the request that decides whether the job is `here` or `fresh`.
    pub fn placement_query(&self, submitter: Option<&Submitter>) -> PlacementQuery {
        let account = submitter.map(|submitter| submitter.account.clone());
        PlacementQuery { here: self.here, fresh: self.fresh, local: self.local, account }
    }
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Text>, D::Error> {
    let many = match serde_json::Value::deserialize(deserializer)? {
        many @ serde_json::Value::Array(_) => many,
        one => vec![one].into(),
    };
    Vec::deserialize(many).map_err(serde::de::Error::custom)
}

fn shell<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Text>::deserialize(deserializer)?.and_then(|Text(shell)| match shell.as_str() {
        "true" => Some(DEFAULT_SHELL.into()),
        "false" => None,
        _ => Some(shell),
    }))
}

/// A number, or text that is one.
fn optional_number<'de, D: serde::Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<Option<T>, D::Error> {
    let parse = |Text(text)| {
        let number = text.trim().parse().or_else(|_| text.trim().strip_suffix(".0").unwrap_or_default().parse());
        number.map_err(|_| serde::de::Error::custom(format!("\"{text}\" is not a number that fits here")))
    };
    Option::<Text>::deserialize(deserializer)?.map(parse).transpose()
}

fn number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    optional_number(deserializer).map(Option::unwrap_or_default)
}

/// A string. A number or a boolean is read as its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Text(pub String);

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Text {
        Text(text.into())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
        use serde_json::Value;
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Text(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Text(scalar.to_string())),
            other => Err(serde::de::Error::custom(format!("expected text or a number, not {other}"))),
        }
    }
}

/// What to change about a queue. A field that is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueChange {
    /// The most members that run at once, or 0 for no cap.
    pub cap: Option<u32>,
    /// The most members that may wait, or 0 for no limit. A submission past it is refused with status 429.
    pub backlog: Option<u32>,
    /// A paused queue starts nothing. What runs, finishes.
    pub paused: Option<bool>,
    /// Queues that have work share the hosts in proportion to this: 1 at first.
    pub weight: Option<f64>,
}

/// The most copies that a service may have.
pub const MAX_COPIES: u32 = 10_000;

/// A new size for a service.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// How many copies are to run.
    pub copies: u32,
}
