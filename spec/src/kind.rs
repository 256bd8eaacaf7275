//! What clients, the server and the generic executor know of job kinds. They pass such jobs on, and do not run them.
//!
//! A kind runs as a process of this very program, with its spec on stdin and a work folder laid out as below.

use std::path::{Path, PathBuf};

use anagrammer_proto::api::{JobRequest, Text};
use anagrammer_proto::job::Json;

use crate::location::{Location, normalized};
use crate::service::ServiceInfo;

/// The variable with the path of the work folder.
pub const WORK_VARIABLE: &str = "ANAGRAMMER_WORK";
/// The variable with the path of the host's file cache.
pub const CACHE_VARIABLE: &str = "ANAGRAMMER_CACHE";
/// The job's and the host's variables for S3, as JSON. A kind keeps them from the programs that it starts.
pub const AWS_VARIABLE: &str = "ANAGRAMMER_AWS";
/// The budget of its host's cache.
pub const CACHE_BYTES_VARIABLE: &str = "ANAGRAMMER_CACHE_BYTES";
/// The variable with the cpus that the job has asked for.
pub const CPUS_VARIABLE: &str = "ANAGRAMMER_CPUS";
/// The variable with the memory that the job has asked for, in MiB.
pub const MEBIBYTES_VARIABLE: &str = "ANAGRAMMER_MEBIBYTES";
/// In the work folder: what the kind delivers.
pub const OUTPUT_FOLDER: &str = "out";
/// In the work folder: how the kind was started. While this file is there, the kind's clean-up step is owed.
pub const LAUNCH_FILE: &str = "launch.json";
/// In the work folder: why the kind failed, in a line or two.
pub const ERROR_FILE: &str = "error";
/// In the work folder, and among a job's files: the submitter's files, each under its absolute path.
pub const SHIPPED_FOLDER: &str = ".anagrammer-shipped";
/// In the work folder: how to reach the server. The executor writes it again whenever the server has moved.
pub const CONTACT_FILE: &str = "contact.json";
/// The variable with the job's id and the member's index, with a space between.
pub const MEMBER_VARIABLE: &str = "ANAGRAMMER_MEMBER";
/// The exit code for [`Unavailable`], as in sysexits.h.
pub const UNAVAILABLE: u8 = 69;

/// The exit code for [`Killed`], as in sysexits.h.
pub const KILLED: u8 = 75;

/// A process of the job was killed from outside. That counts as a loss, so the job runs again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Killed(pub String);

/// This host lacks something. The job goes to another, if there is one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// One kind of job: its defaults, and how to check its spec.
#[derive(Clone, Copy)]
pub struct KindInfo {
    /// What a request's `kind` calls it.
    pub name: &'static str,
    /// The cpus that a member gets by default.
    pub cpus: f64,
    /// The memory that a member gets by default, in MiB.
    pub mebibytes: f64,
    /// Patterns for what an earlier result has left in a target folder, and a new one must not leave there.
    pub replaces: &'static [&'static str],
    /// Patterns, with spaces between, for the files that a server keeps to show even if the result goes elsewhere.
    pub previews: Option<&'static str>,
    /// Set if its members run until they are stopped, and talk to a hub in the server.
    pub service: Option<&'static ServiceInfo>,
    /// Whether its one member runs on the server's machine, asks for no resources, and does its work through steps,
    /// which are jobs of their own.
    pub is_workload: bool,
    /// The JSON schema of its spec.
    pub schema: fn() -> schemars::Schema,
    /// Checks a spec and makes its paths absolute. Gives it back, with a name for the job.
    pub check: fn(&Json, &Path) -> Result<SpecAndName, String>,
    /// The files on this machine that a checked spec needs. One that is missing is an error.
    pub files: fn(&Json) -> Result<Vec<PathBuf>, String>,
    /// What a spec names as its inputs, whether or not they exist.
    pub inputs: fn(&Json) -> Vec<Location>,
}

/// A checked spec, and a name for its job.
pub type SpecAndName = (Json, String);

/// The kind of this name, in any letter case.
pub fn find<'a>(kinds: &'a [KindInfo], name: &str) -> Result<&'a KindInfo, String> {
    kinds.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        format!("kind: \"{name}\" is none of {}", Vec::from_iter(kinds.iter().map(|kind| kind.name)).join(", "))
    })
}

impl KindInfo {
    /// Fills in what the request leaves to its kind. Relative paths start from `here`. Safe to repeat.
    pub fn complete(&self, job: &mut JobRequest, here: &Path) -> Result<(), String> {
        let for_commands = [
            ("command", !job.command.is_empty()),
            ("script", job.script.is_some()),
            ("input", job.input.is_some()),
            ("in", !job.inputs.is_empty()),
            ("race", job.race),
            ("shell", job.shell.is_some()),
            ("params", !job.params.is_empty()),
            ("table", job.table.is_some()),
            ("batch", job.batch.is_some()),
            ("placeholder", job.placeholder.is_some()),
        ];
        if let Some((field, _)) = for_commands.iter().find(|(_, is_set)| *is_set) {
            return Err(format!("{field} does not go with a kind; a {} job is described by its spec", self.name));
        }
        let given = job.spec.as_ref().ok_or(format!("a {} job needs a spec", self.name))?;
        let (spec, name) = (self.check)(given, here).map_err(|problem| format!("spec: {problem}"))?;
        job.kind = Some(self.name.into());
        job.spec = Some(spec);
        job.name.get_or_insert(name.chars().filter(|letter| !letter.is_control()).take(50).collect());
        job.cpus.get_or_insert(self.cpus);
        job.mem.get_or_insert(Text(self.mebibytes.to_string()));
        for output in &mut job.outputs {
            let mut target: Location = output.parse().map_err(|problem| format!("out: {problem}"))?;
            target.anchor(here);
            *output = target.uri();
        }
        Ok(())
    }
}

/// The name under which one of the submitter's files is shipped with a job.
pub fn shipped_name(path: &Path) -> String {
    let path = anagrammer_unix::os_text::encode(normalized(path));
    format!("{SHIPPED_FOLDER}{}", path.trim_end_matches('/'))
}
