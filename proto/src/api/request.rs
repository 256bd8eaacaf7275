use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use serde_json::value::RawValue;

use crate::files::FileEntry;
use crate::job::Json;
use crate::kind::KindInfo;
use crate::location::{Location, is_uri};
use crate::placeholders::{expand, has_placeholder};

pub const DEFAULT_CPUS: f64 = 1.0;
pub const DEFAULT_MEBIBYTES: f64 = 128.0;

/// A job to run. It needs `command`, `script`, or `kind` and `spec`; all else is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobRequest {
    /// Shown in listings and to everyone who can see the Mesos cluster. By default, the program's name.
    pub name: Option<String>,
    /// The program and its arguments. No shell is added.
    pub command: Vec<Text>,
    /// A script, run by `sh` unless its first line is `#!...`. `command` is then its arguments.
    #[schemars(extend("format" = "text"))]
    pub script: Option<String>,
    /// A built-in kind of job, in place of a command. `/api/v1/kinds` lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// What that kind is to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Json>,
    /// One of cthulhu's jobs that only the server can translate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub cthulhu: Option<Json>,
    /// The first member to exit 0 having printed something wins, and the others are stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub race: bool,
    /// One member for each index in `FIRST-LAST[:STEP]`.
    pub array: Option<Text>,
    /// One member for each of these. Without a placeholder in `command`, it is the last argument.
    pub items: Option<Vec<Text>>,
    /// Cpus for each member: 1 by default.
    pub cpus: Option<f64>,
    /// Memory for each member, in MiB or with a unit: 128 by default.
    pub mem: Option<Text>,
    pub gpus: u32,
    /// Lower runs first: 2 by default.
    pub priority: Option<i32>,
    /// A named queue, which can be capped and paused: `default` by default.
    pub queue: Option<String>,
    /// How often a failed member runs again: never by default.
    pub retries: u32,
    /// The wait before the first retry, doubled for each further one: 1s by default.
    pub backoff: Option<Text>,
    /// How long an attempt may run, in seconds or with a unit.
    pub timeout: Option<Text>,
    /// Jobs that must succeed first: ids, or names in the same batch or of earlier jobs.
    pub after: Vec<Text>,
    /// The job's whole environment. The API never shows the values again.
    pub env: BTreeMap<String, Text>,
    /// A folder that exists wherever the job may run. By default each member gets a fresh one.
    pub cwd: Option<String>,
    /// Run only on the server's own machine.
    pub local: bool,
    /// Run only where `hostname`, or the named attribute, has this value.
    pub constraints: BTreeMap<String, Text>,
    /// A Docker image to run in. Only Mesos agents with image support can run such a job.
    pub image: Option<String>,
    /// Files and folders that every member finds in its folder.
    pub include: Vec<String>,
    /// Files, folders or URIs for each member, with placeholders.
    #[serde(rename = "in")]
    pub inputs: Vec<String>,
    /// Which new files come back (all by default), or URIs to deliver them to. For a kind, where its result goes.
    #[serde(rename = "out")]
    pub outputs: Vec<String>,
    /// The uploaded files that `include` and `in` choose from. The command line fills this in.
    pub files: Vec<FileEntry>,
    /// Any JSON. The job reads it on stdin, or from the file named in `$ANAGRAMMER_INPUT`.
    pub input: Option<Json>,
    /// Keep all of stdout and stderr, whatever the server's limit. `run --submit` sets this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub whole_output: bool,
    /// Submitting the same job with the same key again gives the first one's id, and adds nothing.
    pub key: Option<String>,
    /// A shell command that the server runs when the job ends, with the job's JSON on stdin.
    pub on_end: Option<String>,
    /// A URL to which the server posts the job's JSON when it ends.
    pub webhook: Option<String>,
}

impl JobRequest {
    /// What `in` names for all members together, with placeholders filled in.
    pub fn member_inputs(&self) -> Result<Vec<String>, String> {
        if !self.inputs.iter().any(|path| has_placeholder(path)) {
            return Ok(self.inputs.clone());
        }
        let items: Vec<String> = match (&self.array, &self.items) {
            (Some(Text(range)), _) => {
                let (first, step, count) = crate::units::parse_range(range)?;
                (0..i64::from(count)).map(|at| (first + step * at).to_string()).collect()
            }
            (_, Some(items)) => items.iter().map(|item| item.0.clone()).collect(),
            _ => return Ok(self.inputs.clone()),
        };
        Ok(items.iter().flat_map(|item| self.inputs.iter().map(|path| expand(path, item))).collect())
    }

    /// The files that the job names by absolute path, through its kind's spec or its URIs.
    pub fn named_files(&self, kind: Option<&KindInfo>) -> Result<Vec<PathBuf>, String> {
        if let (Some(kind), Some(spec)) = (kind, &self.spec) {
            return (kind.files)(spec);
        }
        let mut paths = Vec::new();
        for uri in self.member_inputs()?.iter().chain(&self.include).filter(|input| is_uri(input)) {
            match uri.parse::<Location>()?.path() {
                Some(path) if path.is_relative() => return Err(format!("{uri} needs an absolute file: URI")),
                Some(path) if !path.exists() => return Err(format!("there is no file {}", path.display())),
                path => paths.extend(path.map(PathBuf::from)),
            }
        }
        Ok(paths)
    }
}

/// Reads one job or a list of them, ours or cthulhu's. An error names the job and the field.
pub fn parse_jobs(json: &[u8]) -> Result<Vec<JobRequest>, String> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
    let not_json = |error| format!("this is not JSON: {error}");
    if !json.starts_with(b"[") {
        return Ok(vec![parse_job(serde_json::from_slice(json).map_err(not_json)?)?]);
    }
    let jobs = (1..).zip(serde_json::from_slice::<Vec<&RawValue>>(json).map_err(not_json)?);
    jobs.map(|(number, job)| parse_job(job).map_err(|problem| format!("job {number}: {problem}"))).collect()
}

fn parse_job(json: &RawValue) -> Result<JobRequest, String> {
    let fields: BTreeMap<String, &RawValue> =
        serde_json::from_str(json.get()).map_err(|_| "a job must be an object with a command or a script")?;
    if fields.contains_key("type") {
        return crate::cthulhu::job_request(serde_json::from_str(json.get()).map_err(|error| error.to_string())?);
    }
    parse_naming_fields(json.get())
}

/// An error names the field, and no position: that would be one in this part alone, and perhaps in JSON that was
/// made from YAML.
pub fn parse_naming_fields<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem).to_string()
    })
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
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueChange {
    /// The most members that run at once, or 0 for no cap.
    pub cap: Option<u32>,
    /// The most members that may wait, or 0 for no limit. A submission past it is refused with status 429.
    pub backlog: Option<u32>,
    /// A paused queue starts nothing. What runs, finishes.
    pub paused: Option<bool>,
}

pub const MAX_COPIES: u32 = 10_000;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub copies: u32,
}
