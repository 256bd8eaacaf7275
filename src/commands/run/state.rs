//! Where a run keeps its state, so that the same command can find it again.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_client::{JobRequest, state_home};
use anagrammer_unix::say;
use anyhow::{Context, ensure};

/// How long a run can be resumed.
pub const KEEP: Duration = Duration::from_secs(14 * 24 * 3600);
/// The state of a run that has succeeded is kept only if it is this small, or if the command has `--resume`.
const SMALL_BYTES: u64 = 32 << 20;
/// How many of the same command can run at once.
const MAX_TWINS: u32 = 1000;

/// A folder with a lock, and in it the server's state. Its name is a hash of the current folder and the command, one of
/// the list, script and input, and a number that tells apart runs at the same time.
pub struct RunState {
    root: PathBuf,
    resume: bool,
    /// Whether the state was there before.
    is_resumed: bool,
    /// False if it was taken over from a run with another list, script or input.
    pub is_same_list: bool,
    _lock: File,
}

impl RunState {
    pub fn claim(job: &JobRequest, resume: bool) -> anyhow::Result<RunState> {
        let runs = state_home().join("runs");
        let command = fingerprint(&(anagrammer_unix::folders::current()?.into_os_string(), &job.command))?;
        let name = format!("{command}-{}", fingerprint(&(&job.script, &job.array, &job.items, &job.input, &job.cwd))?);
        let mut twin = 0;
        // The same command may run twice at once. Only the first can be resumed.
        let (root, lock) = loop {
            let root = runs.join(format!("{name}-{twin}"));
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&root);
            made.with_context(|| format!("cannot keep the run's state in {}; set XDG_STATE_HOME", runs.display()))?;
            match lock(&root) {
                Some(lock) => break (root, lock),
                None => {
                    ensure!(!resume && twin < MAX_TWINS, "the same command is still running, so it cannot be resumed")
                }
            }
            twin += 1;
        };
        _ = lock.set_modified(SystemTime::now());
        forget_old_runs(&runs);
        let mut state = RunState { root, resume, is_resumed: false, is_same_list: true, _lock: lock };
        if !resume {
            state.clear();
        } else if !state.folder().exists() {
            state.is_same_list = false;
            state.take_over_latest(&runs, &command)?;
        }
        state.is_resumed = state.folder().exists();
        if resume && !state.is_resumed {
            say!("No earlier run of this command from this folder is kept, so all of it runs.");
        }
        Ok(state)
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join("state")
    }

    /// The list may have grown or been mended since, and most of its members still be the same.
    fn take_over_latest(&self, runs: &Path, command: &str) -> std::io::Result<()> {
        let others = runs.read_dir()?.flatten().filter(|run| run.file_name().to_string_lossy().starts_with(command));
        let mut others = Vec::from_iter(others.map(|run| run.path()).filter(|run| run.join("state").exists()));
        others.sort_by_key(|run| run.metadata().and_then(|metadata| metadata.modified()).ok());
        match others.iter().rev().find_map(|run| Some((run, lock(run)?))) {
            Some((run, _lock)) => fs::rename(run.join("state"), self.folder()),
            None => Ok(()),
        }
    }

    /// Keeps what a later `--resume` could use.
    pub fn close(self, succeeded: bool, has_begun: bool) {
        if succeeded {
            // A later run uploads its own.
            _ = fs::remove_dir_all(self.folder().join("blobs"));
        }
        if (succeeded && !self.resume && !is_small(&self.folder())) || !(has_begun || self.is_resumed) {
            self.clear();
        }
    }

    fn clear(&self) {
        _ = fs::remove_dir_all(self.folder());
    }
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

fn lock(root: &Path) -> Option<File> {
    File::open(root).ok().filter(|folder| folder.try_lock().is_ok())
}

fn forget_old_runs(runs: &Path) {
    let is_old = |run: &PathBuf| {
        run.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|at| at.elapsed().unwrap_or_default() > KEEP)
    };
    for run in runs.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_old) {
        if let Some(_lock) = lock(&run) {
            _ = fs::remove_dir_all(&run);
        }
    }
}
