//! What a kind has at hand while it runs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::kind::{
    AWS_VARIABLE, CACHE_BYTES_VARIABLE, CACHE_VARIABLE, CPUS_VARIABLE, MEBIBYTES_VARIABLE, MEMBER_VARIABLE,
    OUTPUT_FOLDER, SHIPPED_FOLDER, Unavailable, WORK_VARIABLE,
};
use anagrammer_spec::location::Location;
use anagrammer_transfer::{AwsVariables, Cache, Fetcher};
use anagrammer_unix::{os_text, stdio};
use anyhow::Context;

/// One attempt at a job of a built-in kind.
pub struct Job {
    /// Which job and member this is.
    pub member: Member,
    /// An empty folder. What is in it at the end is delivered, if the job succeeds.
    pub output: PathBuf,
    /// The cpus that the job has asked for.
    pub cpus: f64,
    /// The memory that it has asked for.
    pub mebibytes: f64,
    /// The whole work folder, which goes when the attempt is over.
    pub work: PathBuf,
    /// The files that this host keeps between jobs.
    pub cache: Cache,
    /// How to reach S3.
    pub aws: AwsVariables,
    result_file: PathBuf,
}

impl Job {
    /// As the executor describes it.
    pub fn from_env() -> anyhow::Result<Job> {
        let variable = |name| {
            let value = std::env::var_os(name).map(os_text::encode);
            value.with_context(|| format!("{name} is not set; only an executor runs this"))
        };
        let work = os_text::path(&variable(WORK_VARIABLE)?);
        let member = variable(MEMBER_VARIABLE)?;
        let (job, index) = member.split_once(' ').context("the member is malformed")?;
        Ok(Job {
            member: Member::new(JobId(job.parse()?), index.parse()?),
            output: work.join(OUTPUT_FOLDER),
            cpus: variable(CPUS_VARIABLE)?.parse()?,
            mebibytes: variable(MEBIBYTES_VARIABLE)?.parse()?,
            work,
            aws: serde_json::from_str(&std::env::var(AWS_VARIABLE).unwrap_or_default()).unwrap_or_default(),
            result_file: os_text::path(&variable("ANAGRAMMER_RESULT").unwrap_or_default()),
            cache: Cache {
                parent: os_text::path(&variable(CACHE_VARIABLE)?),
                max_bytes: variable(CACHE_BYTES_VARIABLE).ok().and_then(|bytes| bytes.parse().ok()),
            },
        })
    }

    /// The same for an attempt and its clean-up, and different for every other on this host.
    pub fn attempt_name(&self) -> String {
        format!("anagrammer-{}", self.work.file_name().unwrap_or_default().display())
    }

    /// Sets the job's value. A kind that succeeds returns it instead, so this is for one that is about to fail.
    pub fn set_value(&self, value: &serde_json::Value) -> std::io::Result<()> {
        std::fs::write(&self.result_file, value.to_string())
    }

    /// A new, empty folder.
    pub fn scratch(&self) -> anyhow::Result<PathBuf> {
        Ok(tempfile::Builder::new().prefix("scratch-").tempdir_in(&self.work)?.keep())
    }

    /// Where an input is on this host. It may be the submitter's own file, so it must not be changed.
    pub fn fetch(&self, input: &Location) -> anyhow::Result<PathBuf> {
        let folder = if matches!(input, Location::Path(_)) { PathBuf::new() } else { self.scratch()? };
        self.fetcher().fetch(input, &folder)
    }

    /// Finds the submitter's files and URIs on this host.
    pub fn fetcher(&self) -> Fetcher<'_> {
        let root = Some(self.work.join(SHIPPED_FOLDER)).filter(|shipped| shipped.exists()).unwrap_or("/".into());
        Fetcher { cache: &self.cache, root, occasion: Time::now(), aws: &self.aws, is_stopped: &|| false }
    }

    /// With the paths of shipped files as the submitter knows them.
    pub fn in_submitters_terms(&self, text: &str) -> String {
        text.replace(&*self.work.join(SHIPPED_FOLDER).to_string_lossy(), "")
    }
}

/// Writes a line to the job's stdout.
pub fn log(line: &str) -> std::io::Result<()> {
    stdio::stdout().write_all(format!("{line}\n").as_bytes())
}

/// A program on this host's PATH.
pub fn program(name: impl AsRef<Path>, package: &str) -> Result<Command, Unavailable> {
    let name = name.as_ref();
    let missing = |_| Unavailable(format!("there is no program {}; install the package {package}", name.display()));
    which::which(name).map(Command::new).map_err(missing)
}
