//! Where a run keeps its state, so that the same command can find it again.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anagrammer_client::{JobRequest, state_home};
use anagrammer_unix::say;
use anyhow::{Context, bail, ensure};

/// How long an unfinished run can be resumed.
const KEEP: Duration = Duration::from_secs(14 * 24 * 3600);
const DONE: &str = "done";

/// A folder with a lock, and in it the server's state. A success leaves just a mark, unless the command has
/// `--resume`: whoever always passes that must always get the output.
pub struct RunState {
    root: PathBuf,
    resume: bool,
    is_resumed: bool,
    _lock: File,
}

impl RunState {
    /// `None` if there is nothing left to resume.
    pub fn claim(job: &JobRequest, resume: bool) -> anyhow::Result<Option<RunState>> {
        let runs = state_home().join("runs");
        let command = fingerprint(&(std::env::current_dir()?.into_os_string(), &job.command))?;
        let name = format!("{command}-{}", fingerprint(&(&job.script, &job.array, &job.items, &job.input, &job.cwd))?);
        let is_unfinished = |run: fs::DirEntry| {
            run.file_name().to_string_lossy().starts_with(&command)
                && run.path().join("state").exists()
                && !run.path().join(DONE).exists()
        };
        if resume
            && !runs.join(format!("{name}-0")).exists()
            && runs.read_dir().into_iter().flatten().flatten().any(is_unfinished)
        {
            bail!(
                "the unfinished run of this command had other lines, indexes, script or input. \
                 Put those back, or leave --resume out to run everything"
            );
        }
        let mut twin = 0;
        // The same command may run twice at once. Only the first can be resumed.
        let (root, lock) = loop {
            let root = runs.join(format!("{name}-{twin}"));
            fs::create_dir_all(&root)
                .with_context(|| format!("cannot keep the run's state in {}; set XDG_STATE_HOME", runs.display()))?;
            match lock(&root) {
                Some(lock) => break (root, lock),
                None => ensure!(!resume && twin < 1000, "the same command is still running, so it cannot be resumed"),
            }
            twin += 1;
        };
        forget_old_runs(&runs);
        if resume && root.join(DONE).exists() && !root.join("state").exists() {
            return Ok(None);
        }
        let state = RunState { resume, is_resumed: resume && root.join("state").exists(), root, _lock: lock };
        if !state.is_resumed {
            if resume {
                say!("This command has not been run from this folder before, so all of it runs.");
            }
            state.clear();
        }
        Ok(Some(state))
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join("state")
    }

    pub fn settle(self, succeeded: bool, has_begun: bool) -> std::io::Result<()> {
        if succeeded {
            File::create(self.root.join(DONE))?;
        }
        if (succeeded && !self.resume) || !(has_begun || self.is_resumed) {
            _ = fs::remove_dir_all(self.folder());
        }
        Ok(())
    }

    fn clear(&self) {
        _ = fs::remove_file(self.root.join(DONE));
        _ = fs::remove_dir_all(self.folder());
    }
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
