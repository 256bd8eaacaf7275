//! A small job kind, to copy from.

use std::path::PathBuf;

use anagrammer_spec::location::Location;
use anyhow::ensure;
use serde_json::{Value, json};

use crate::job::program;
use crate::{Job, Kind};

/// Sorts a file's lines, in byte order, into `sorted.txt`.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sort {
    /// The file to sort.
    input: Location,
    /// Keep one of each line.
    #[serde(default)]
    unique: bool,
    /// A folder on the host for what does not fit in memory. By default, the job's own.
    spill: Option<PathBuf>,
}

impl Sort {
    fn spill_folder(&self, job: &Job) -> PathBuf {
        self.spill.as_ref().unwrap_or(&job.work).join(job.attempt_name())
    }
}

impl Kind for Sort {
    const NAME: &str = "sort";

    fn inputs(&mut self) -> Vec<&mut Location> {
        vec![&mut self.input]
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let spill = self.spill_folder(job);
        let sorted = job.output.join("sorted.txt");
        std::fs::create_dir_all(&spill)?;
        let mut sort = program("sort", "coreutils")?;
        sort.env("LC_ALL", "C").arg("-T").arg(spill).arg(format!("-S{:.0}M", job.mebibytes / 2.0));
        sort.args(self.unique.then_some("-u")).arg("-o").arg(&sorted).arg(job.fetch(&self.input)?);
        ensure!(sort.status()?.success(), "cannot sort {}", self.input);
        Ok(json!({"bytes": sorted.metadata()?.len()}))
    }

    /// The work folder goes by itself. This one may be elsewhere.
    fn clean_up(&self, job: &Job) -> anyhow::Result<()> {
        let spill = self.spill_folder(job);
        if spill.exists() {
            std::fs::remove_dir_all(spill)?;
        }
        Ok(())
    }
}
