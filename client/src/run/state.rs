//! Where a run keeps its state, so that the same command can find it again.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::job::JobId;
use anagrammer_unix::folders;
use anyhow::{Context, ensure};
use parking_lot::Mutex;

use crate::{Client, Error, state_home};

/// How long a run can be resumed.
const KEEP: Duration = Duration::from_secs(14 * 24 * 3600);
/// The state of a run that has succeeded is kept only if it is this small, or if the command has `--resume`.
const SMALL_BYTES: u64 = 32 << 20;
/// How many of the same command can run at once.
const MAX_AT_ONCE: u32 = 1000;
/// The server's state folder, inside the run's.
const STATE: &str = "state";
/// What an earlier run's state is called while it is being removed.
const DISCARDED: &str = "discarded";

/// The state folder of one run, which is locked for as long as this lives.
///
/// Its name has three parts: a hash of the current folder and the command, a hash of the list, script and input, and
/// a number that tells apart runs at the same time.
pub struct RunState {
    root: PathBuf,
    /// Whether the command has `--resume`.
    resume: bool,
    is_resumed: bool,
    has_begun: AtomicBool,
    /// The thread that removes an earlier run's state.
    removal: Mutex<Option<JoinHandle<()>>>,
    _lock: File,
}

impl RunState {
    /// Locks the folder for this job. If the job resumes, it keeps or takes over an earlier run's state, and else it is empty.
    pub fn claim(job: &JobRequest) -> anyhow::Result<RunState> {
        let command = fingerprint(&(folders::current()?.into_os_string(), &job.command))?;
        let mut list = fingerprint(&(&job.script, &job.array, &job.items, &job.input, &job.cwd))?;
        if !job.params.is_empty() || job.table.is_some() || job.batch.is_some() {
            list = fingerprint(&(list, &job.params, &job.table, job.batch))?;
        }
        if job.resume && job.open_ended {
            // Its list is not known yet.
            list = latest_list(&command).unwrap_or(list);
        }
        RunState::lock_folder(&command, &list, job.resume)
    }

    /// Locks the folder of the workflow in this job file, as it is run from the current folder.
    pub fn claim_workflow(file: &Path, resume: bool) -> anyhow::Result<RunState> {
        let file = file.canonicalize().unwrap_or_else(|_| file.into());
        let command = fingerprint(&(folders::current()?.into_os_string(), file.into_os_string()))?;
        RunState::lock_folder(&command, "workflow", resume)
    }

    fn lock_folder(command: &str, list: &str, resume: bool) -> anyhow::Result<RunState> {
        let runs = state_home().join("runs");
        let mut number = 0;
        let (root, lock) = loop {
            let root = runs.join(format!("{command}-{list}-{number}"));
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&root);
            made.with_context(|| format!("cannot keep the run's state in {}; set XDG_STATE_HOME", runs.display()))?;
            if let Some(lock) = lock(&root) {
                break (root, lock);
            }
            // The same command may run twice at once. Only the first can be resumed.
            ensure!(!resume && number < MAX_AT_ONCE, "the same command is still running, so it cannot be resumed");
            number += 1;
        };
        _ = File::open(&root).and_then(|root| root.set_modified(SystemTime::now()));
        remove_old_runs(&runs);
        let folder = root.join(STATE);
        let removal = if resume { None } else { discard(&folder) };
        if resume && !folder.exists() {
            take_over_latest(&runs, command, &folder)?;
        }
        let is_resumed = folder.exists();
        Ok(RunState { root, resume, is_resumed, has_begun: false.into(), removal: removal.into(), _lock: lock })
    }

    /// The state folder for the run's server.
    pub fn folder(&self) -> PathBuf {
        self.root.join(STATE)
    }

    /// Whether it has the state of an earlier run.
    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// Whether this run's job has been submitted.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::SeqCst)
    }

    /// Submits the jobs to the run's server, once no member of an earlier job runs there.
    pub fn submit(&self, client: &Client, jobs: Vec<JobRequest>) -> Result<Vec<JobId>, Error> {
        let ids = client.submit(jobs)?;
        self.has_begun.store(true, Ordering::SeqCst);
        Ok(ids)
    }

    /// Removes what no later `--resume` could use. Call it once the server has closed.
    pub fn close(&self, succeeded: bool) {
        let folder = self.folder();
        _ = self.removal.lock().take().map(JoinHandle::join);
        let has_no_job = !self.has_begun() && !self.is_resumed;
        if has_no_job || (succeeded && !self.resume && !is_small(&folder)) {
            _ = fs::remove_dir_all(folder);
        }
    }
}

/// Moves an earlier run's state out of the way, if there is one, and removes it while this run starts.
fn discard(folder: &Path) -> Option<JoinHandle<()>> {
    let discarded = folder.with_file_name(DISCARDED);
    // A run that was killed may have left one.
    _ = fs::remove_dir_all(&discarded);
    if fs::rename(folder, &discarded).is_err() {
        _ = fs::remove_dir_all(folder);
        return None;
    }
    std::thread::Builder::new().spawn(move || _ = fs::remove_dir_all(discarded)).ok()
}

/// Moves the state of this command's latest run to `folder`. Its list differs, but most members may be the same.
fn take_over_latest(runs: &Path, command: &str, folder: &Path) -> std::io::Result<()> {
    for run in runs_of(runs, command).iter().rev() {
        if let Some(_lock) = lock(run) {
            return fs::rename(run.join(STATE), folder);
        }
    }
    Ok(())
}

/// The folders of this command's runs that have a state, oldest first.
fn runs_of(runs: &Path, command: &str) -> Vec<PathBuf> {
    let found = folders::entries(runs).filter(|run| run.file_name().to_string_lossy().starts_with(command));
    let mut found = Vec::from_iter(found.map(|run| run.path()).filter(|run| run.join(STATE).exists()));
    found.sort_by_key(|run| last_used(run));
    found
}

/// The middle part of the name of this command's latest run.
fn latest_list(command: &str) -> Option<String> {
    let latest = runs_of(&state_home().join("runs"), command).pop()?;
    latest.file_name()?.to_str()?.split('-').nth(1).map(String::from)
}

fn is_small(folder: &Path) -> bool {
    let mut entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let mut bytes = 0;
    entries.all(|entry| {
        bytes += entry.metadata().map_or(0, |metadata| metadata.len().max(4096));
        bytes <= SMALL_BYTES
    })
}

fn fingerprint(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(blake3::hash(&serde_json::to_vec(value)?).to_hex()[..16].into())
}

/// NFS shows other machines only the locks on files that are open for writing. Where there are no locks at all, the
/// server's store refuses the folder, and says why.
fn lock(root: &Path) -> Option<File> {
    let opened = if folders::is_on_network(root) { File::create(root.join("lock")) } else { File::open(root) };
    opened.ok().filter(|file| !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
}

fn last_used(run: &Path) -> Option<SystemTime> {
    run.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn remove_old_runs(runs: &Path) {
    for run in folders::entries(runs).map(|entry| entry.path()) {
        if last_used(&run).is_some_and(|at| at.elapsed().unwrap_or_default() > KEEP)
            && let Some(_lock) = lock(&run)
        {
            _ = fs::remove_dir_all(&run);
        }
    }
}
