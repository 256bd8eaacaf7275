//! The file of `run --results`, which gets the job's table when the run ends.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_client::{Client, JobId, JobView, TableFormat};
use anagrammer_scheduler::server::empty_table;
use anyhow::{Context, bail, ensure};
use tempfile::NamedTempFile;

use crate::failure::Failure;
use crate::foreground::{Observer, Reporter, cancel_all};
use crate::target::Session;

/// A member that ignores TERM is killed within this time.
const STOPPING_TIME: Duration = Duration::from_secs(7);

/// A place for a table of results, which was found fit to be written.
pub struct ResultsFile {
    path: PathBuf,
    format: TableFormat,
}

impl ResultsFile {
    /// Fails unless the name says which format is meant, and the file can be written. It leaves the file as it is.
    pub fn check(named: &Path) -> anyhow::Result<ResultsFile> {
        let ending = named.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match ending.to_str() {
            Some("csv") => TableFormat::Csv,
            Some("tsv") => TableFormat::Tsv,
            Some("json" | "jsonl" | "ndjson") => TableFormat::Json,
            _ => bail!("--results: {} must end in .csv, .tsv, .json or .jsonl", named.display()),
        };
        // A link stays, and leads to the new table.
        let file = ResultsFile { path: fs::canonicalize(named).unwrap_or_else(|_| named.into()), format };
        file.probe().with_context(|| format!("--results: cannot write {}", named.display()))?;
        Ok(file)
    }

    /// Whether writing the table would replace the file of this name.
    pub fn would_replace(&self, name: &Path) -> bool {
        fs::canonicalize(name).is_ok_and(|path| path == self.path)
    }

    fn probe(&self) -> anyhow::Result<()> {
        ensure!(!self.path.as_os_str().as_encoded_bytes().ends_with(b"/"), "it names a folder");
        match self.path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found => {
                ensure!(found?.is_file(), "it is not a regular file");
                File::options().write(true).open(&self.path)?;
            }
        }
        // The error would name the draft.
        Ok(self.draft().map(drop).map_err(|error| io::Error::from(error.kind()))?)
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Ok(former) = self.path.metadata() {
            draft.as_file().set_permissions(former.permissions())?;
        }
        Ok(draft)
    }

    /// The file is replaced whole or not at all.
    fn write(&self, fill: impl FnOnce(&mut File) -> anyhow::Result<()>) -> Result<(), Failure> {
        let replace = || {
            let mut draft = self.draft()?;
            fill(draft.as_file_mut())?;
            draft.as_file().sync_data()?;
            draft.persist(&self.path)?;
            anyhow::Ok(())
        };
        replace().with_context(|| format!("cannot write the results to {}", self.path.display())).map_err(Failure::Run)
    }
}

/// Reports as usual, and then writes the table if there is a file for it.
pub struct Recorder {
    pub reporter: Reporter,
    pub file: Option<ResultsFile>,
}

impl Observer for Recorder {
    fn on_nothing_to_run(&mut self) -> Result<(), Failure> {
        self.reporter.on_nothing_to_run()?;
        // An earlier run's table must not pass for this one's.
        let Some(file) = &self.file else { return Ok(()) };
        file.write(|out| Ok(out.write_all(&empty_table(file.format)?)?))
    }

    fn on_start(&mut self, jobs: &[JobId]) {
        self.reporter.on_start(jobs);
    }

    fn on_progress(&mut self, session: &Session, job: &JobView) {
        self.reporter.on_progress(session, job);
    }

    fn on_end(&mut self, session: &Session, jobs: &[JobView], took: Duration) -> Result<(), Failure> {
        let outcome = self.reporter.on_end(session, jobs, took);
        let Some(file) = &self.file else { return outcome };
        let ids = Vec::from_iter(jobs.iter().map(|job| job.id));
        if session.interrupts.count() > 1 {
            stop_members(&session.client, &ids)?;
        }
        file.write(|out| match ids[..] {
            [id] => Ok(session.client.write_table(id, file.format, out)?),
            _ => Ok(session.client.write_joint_table(&ids, file.format, out)?),
        })?;
        outcome
    }
}

/// Members that are about to be killed must not stand in the table as running.
fn stop_members(client: &Client, ids: &[JobId]) -> Result<(), Failure> {
    cancel_all(client, ids)?;
    let deadline = Instant::now() + STOPPING_TIME;
    for id in ids {
        client.await_job(*id, deadline.saturating_duration_since(Instant::now()))?;
    }
    Ok(())
}
