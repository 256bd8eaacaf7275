//! The spec and the result of a job that the generic executor runs.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::api::StepRecord;
use crate::call::{CallSpec, Value};
use crate::files::FileEntry;
use crate::job::Json;
use crate::time::Time;

/// Output up to this size travels with the result. More goes by HTTP, to keep bulk off the Mesos master.
pub const INLINE_BYTES: usize = 4096;
/// The largest JSON value that a member may return.
pub const MAX_VALUE_BYTES: u64 = 16 << 20;
/// In `member_env`, stands for the lowest number from 1 that no other running member of the job has on the same host.
pub const SLOT_PLACEHOLDER: &str = "{%}";

/// What the generic executor runs for each member. The server stores it as a part of the job's spec.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandSpec {
    /// The program and its arguments, or with a script only its arguments.
    pub arguments: Vec<String>,
    /// A script to run in place of a program.
    pub script: Option<String>,
    /// Whether members have items, and so whether placeholders are expanded.
    pub has_items: bool,
    /// The parameters' names, for each item's last values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// How many values an item has before those.
    #[serde(skip_serializing_if = "PlainValues::is_one")]
    pub plain_values: PlainValues,
    /// What stands for a plain value, in place of `{}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placeholder: Option<String>,
    /// The shell that runs the arguments, joined by spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Variables that the job sets.
    pub env: BTreeMap<String, String>,
    /// Variables that each member has its own value of: a template, or [`SLOT_PLACEHOLDER`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub member_env: BTreeMap<String, String>,
    /// The folder to run in. Without one, each member gets a fresh folder.
    pub cwd: Option<String>,
    /// How long an attempt may run.
    pub timeout: Option<Duration>,
    /// How many MiB an attempt may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_mebibytes: Option<f64>,
    /// Whether what a member leaves running goes on, and is not killed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_background: bool,
    /// What the member reads on stdin.
    pub input: Option<Json>,
    /// Whether each member has a stdin of its own, which the server keeps.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pipe: bool,
    /// Paths among the job's files, or URIs, to put into the fresh folder.
    pub inputs: Vec<String>,
    /// The job's `in`, if its command has `{in}`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listed_inputs: Vec<String>,
    /// The includes, which are the same for all members. For a fresh folder they are among `inputs` too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub includes: Vec<String>,
    /// What runs once on each host, before the first member there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<Setup>,
    /// For a job in its submitter's folder: the inputs and includes that it declares, of which its results keep hashes.
    /// For a kind whose result can be reused: all that it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs_in_place: Vec<String>,
    /// Patterns for the files to bring back, or URIs to deliver to. With none, all new files come back.
    pub outputs: Vec<String>,
    /// With `cwd`: the outputs stay where they are. The result lists them with their hashes, and none is sent.
    pub leaves_outputs: bool,
    /// With `cwd`: the record to which each member that succeeds adds its outputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<StepRecord>,
    /// Whether the job is a step of a workflow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_step: bool,
    /// The submitter's umask.
    pub umask: Option<u32>,
    /// How many bytes to keep of each stream.
    pub output_limit: Option<u64>,
    /// When a step, or a job with inputs or a set-up, was submitted, or last retried. Each host asks for a URL once for that time.
    pub submitted: Option<Time>,
    /// Whether it runs on the machine that its `file:` URIs mean.
    pub local: bool,
    /// Whether a member must print something to succeed.
    pub race: bool,
    /// Set for a job of a kind. `input` is then its spec, and there is no program.
    pub kind: Option<KindSpec>,
    /// Set for a job of calls. The command then starts an interpreter, which runs many members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<CallSpec>,
}

/// A job's set-up, with what else its result depends on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The text for `sh -c`.
    pub command: String,
    /// The names of the variables that the job sets itself, as opposed to the submitter's.
    pub variables: Vec<String>,
    /// The image in which the job runs.
    pub image: Option<String>,
}

/// How many lines or indexes each of a job's items has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlainValues {
    /// Its members have parameters alone.
    None,
    /// Exactly one.
    #[default]
    One,
    /// Any number, as in a batch.
    Any,
}

impl PlainValues {
    fn is_one(&self) -> bool {
        *self == PlainValues::One
    }
}

/// What the executor must know of a job's kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KindSpec {
    /// The kind's name.
    pub name: String,
    /// The cpus that each member may use.
    pub cpus: f64,
    /// The memory that each member may use.
    pub mebibytes: f64,
    /// Patterns for what an earlier result has left in a target folder, and a new one must not leave there.
    pub replaces: Vec<String>,
    /// Patterns, with spaces between, for the files that the server keeps to show.
    pub previews: Option<String>,
    /// Whether its members run until they are stopped.
    #[serde(rename = "is_lasting")]
    pub is_service: bool,
    /// Whether the member is a driver, which gives the server steps to run.
    pub is_workload: bool,
    /// Whether its result says what it was given.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reusable: bool,
}

impl CommandSpec {
    /// Its inputs and includes, wherever it runs.
    pub fn declared_inputs(&self) -> &[String] {
        if self.cwd.is_some() || self.kind.is_some() { &self.inputs_in_place } else { &self.inputs }
    }

    /// Whether a later job can reuse its results.
    pub fn is_reusable(&self) -> bool {
        self.calls.is_none() && self.kind.as_ref().is_none_or(|kind| kind.is_reusable)
    }

    /// The patterns in [`KindSpec::replaces`]. A command has none.
    pub fn replaces(&self) -> &[String] {
        self.kind.as_ref().map_or(&[], |kind| &kind.replaces)
    }
}

/// One of the things that a member writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
    /// The JSON value that the job returns.
    Value,
}

impl std::fmt::Display for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What came of one attempt. The server stores these as they come, so a change here is a change of its stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandResult {
    /// When the attempt began. This also names its output on the server.
    pub started: Time,
    /// When the attempt ended.
    pub ended: Time,
    /// Set if the process exited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Set if a signal killed the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// What went wrong apart from the exit status: a timeout, a missing program, a missing file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The cpu time of its processes, in microseconds.
    #[serde(rename = "cpu_us", skip_serializing_if = "Option::is_none")]
    pub cpu_micros: Option<u64>,
    /// The most memory that they used at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_kib: Option<u64>,
    /// What [`SLOT_PLACEHOLDER`] stood for, if the job has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<u32>,
    /// Its standard output.
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub stdout: Output,
    /// Its standard error.
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub stderr: Output,
    /// The JSON value that it returned.
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub value: Output,
    /// For a call: what it has returned or, if it failed, raised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returned: Option<Value>,
    /// If it succeeded: a fingerprint of each of its declared inputs as it found them, by name or pattern.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub given: BTreeMap<String, String>,
    /// The same for those that are also its outputs, as it left them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<String, String>,
    /// If it succeeded: the version of each object in S3 that it alone has written, by URI.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub delivered: BTreeMap<String, String>,
    /// The files that it left.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileEntry>,
    /// The contents of a few tiny ones, as a bundle in Base64. The server moves them into its content store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<String>,
}

impl CommandResult {
    /// Reads what an executor has reported. One that could not make a result reports only the text of its error.
    pub fn from_report(report: &Json) -> CommandResult {
        report.parse().unwrap_or_else(|_| {
            let error = report.parse().unwrap_or_else(|_| Some(report.text().into()));
            CommandResult { error, ..CommandResult::default() }
        })
    }

    /// How long the attempt took, if its host has reported that.
    pub fn seconds(&self) -> Option<f64> {
        (self.started != Time::default()).then(|| (self.ended - self.started).as_micros() as f64 / 1e6)
    }

    /// The cpu time of its processes, if it had any.
    pub fn cpu_seconds(&self) -> Option<f64> {
        self.cpu_micros.map(|micros| micros as f64 / 1e6)
    }

    /// Their peak memory, rounded up to a tenth of a MiB.
    pub fn peak_mib(&self) -> Option<f64> {
        self.peak_kib.map(|kib| (kib as f64 * 10.0 / 1024.0).ceil() / 10.0)
    }

    /// How its process ended, in a few words, if it had one.
    pub fn exit_status(&self) -> Option<String> {
        let killed = |signal| match signal_hook::low_level::signal_name(signal) {
            Some(name) => format!("killed by {name}"),
            None => format!("killed by signal {signal}"),
        };
        self.exit_code.map(|code| format!("exit code {code}")).or_else(|| self.signal.map(killed))
    }

    /// What the member wrote to a channel.
    pub fn output(&self, channel: Channel) -> &Output {
        match channel {
            Channel::Stdout => &self.stdout,
            Channel::Stderr => &self.stderr,
            Channel::Value => &self.value,
        }
    }
}

/// What a member wrote to one channel.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Output {
    /// How many bytes the job wrote.
    pub bytes: u64,
    /// How many of them, from the middle, were not kept.
    pub dropped: u64,
    /// All of it, if it is small.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// The CRC-32 of all of it, if it is not small and nothing was dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32: Option<u32>,
    /// For clients on the server's machine: the file in its state folder that starts with these bytes, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl Output {
    /// Output that travels whole with its result.
    pub fn small(bytes: &[u8]) -> Output {
        Output {
            bytes: bytes.len() as u64,
            base64: (!bytes.is_empty()).then(|| BASE64_STANDARD.encode(bytes)),
            ..Output::default()
        }
    }

    /// Whether the member wrote nothing.
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The bytes, or `None` if they have to be fetched.
    pub fn inline(&self) -> Option<Vec<u8>> {
        if self.is_empty() { Some(Vec::new()) } else { BASE64_STANDARD.decode(self.base64.as_ref()?).ok() }
    }
}
