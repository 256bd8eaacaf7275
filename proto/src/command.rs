//! The spec and the result of a job that the generic executor runs.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::files::FileEntry;
use crate::job::Json;
use crate::time::Time;

/// Output up to this size travels with the result. More goes by HTTP, to keep bulk off the Mesos master.
pub const INLINE_BYTES: usize = 4096;
pub const MAX_VALUE_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandSpec {
    /// The program and its arguments, or with a script only its arguments.
    pub arguments: Vec<String>,
    pub script: Option<String>,
    /// Whether members have items, and so whether placeholders are expanded.
    pub has_items: bool,
    pub env: BTreeMap<String, String>,
    /// Without one, each member gets a fresh folder.
    pub cwd: Option<String>,
    pub timeout: Option<Duration>,
    pub input: Option<Json>,
    /// Paths among the job's files, or URIs, to put into the fresh folder.
    pub inputs: Vec<String>,
    /// Patterns for the files to bring back, or URIs to deliver to. With none, all new files come back.
    pub outputs: Vec<String>,
    /// With `cwd`: the outputs stay where they are. The result lists them with their hashes, and none is sent.
    pub leaves_outputs: bool,
    /// The submitter's umask.
    pub umask: Option<u32>,
    /// How many bytes to keep of each stream.
    pub output_limit: Option<u64>,
    /// When a job with inputs was submitted. Each host asks for a URL once for that job.
    pub submitted: Option<Time>,
    /// Whether it runs on the machine that its `file:` URIs mean.
    pub local: bool,
    /// Whether a member must print something to succeed.
    pub race: bool,
    /// With a kind, `input` is its spec, and there is no program.
    pub kind: Option<KindSpec>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KindSpec {
    pub name: String,
    pub cpus: f64,
    pub mebibytes: f64,
    /// This and the next two are as the kind declares them.
    pub replaces: Vec<String>,
    pub previews: Option<String>,
    #[serde(rename = "is_lasting")]
    pub is_service: bool,
    /// Whether the member is a driver, which gives the server steps to run.
    pub is_workload: bool,
}

impl CommandSpec {
    pub fn replaces(&self) -> &[String] {
        self.kind.as_ref().map_or(&[], |kind| &kind.replaces)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Stdout,
    Stderr,
    /// The JSON value that the job returns.
    Value,
}

impl std::fmt::Display for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The server stores these as they come, so a change here is a change of its stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandResult {
    /// Also names the attempt's output on the server.
    pub started: Time,
    pub ended: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// What went wrong apart from the exit status: a timeout, a missing program, a missing file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub stdout: Output,
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub stderr: Output,
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub value: Output,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileEntry>,
}

impl CommandResult {
    /// Reads what an executor has reported. One that could not make a result reports only the text of its error.
    pub fn from_report(report: &Json) -> CommandResult {
        report.parse().unwrap_or_else(|_| {
            let error = report.parse().unwrap_or_else(|_| Some(report.text().into()));
            CommandResult { error, ..CommandResult::default() }
        })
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Output {
    /// How many bytes the job wrote.
    pub bytes: u64,
    /// How many of them, from the middle, were not kept.
    pub dropped: u64,
    /// All of it, if it is small.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

impl Output {
    pub fn small(bytes: &[u8]) -> Output {
        Output {
            bytes: bytes.len() as u64,
            dropped: 0,
            base64: (!bytes.is_empty()).then(|| BASE64_STANDARD.encode(bytes)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// `None` if it has to be fetched.
    pub fn inline(&self) -> Option<Vec<u8>> {
        if self.is_empty() { Some(Vec::new()) } else { BASE64_STANDARD.decode(self.base64.as_ref()?).ok() }
    }
}
