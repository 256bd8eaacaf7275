//! A task that we have taken from the queue. It is on disk until the queue has its result.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anagrammer_client::JobId;
use anagrammer_proto::time::Time;
use anagrammer_transfer::files::write_private;
use anyhow::Context;
use serde_json::Value;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Claim {
    /// Names its file, and makes submitting its job safe to repeat.
    pub key: String,
    /// As the queue gave it.
    pub task: Value,
    pub job: Option<JobId>,
    /// What to tell the queue.
    pub result: Option<Value>,
    /// When the queue first failed on that result.
    #[serde(skip)]
    pub first_failure: Option<Instant>,
}

impl Claim {
    pub fn new(task: Value) -> Claim {
        let key = format!("kuhnuri-{}-{:08x}", Time::now().0, rand::random::<u32>());
        Claim { key, task, job: None, result: None, first_failure: None }
    }

    /// Oldest first.
    pub fn load_all(folder: &Path) -> anyhow::Result<Vec<Claim>> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let mut files = Vec::from_iter(folder.read_dir()?.flatten().map(|entry| entry.path()));
        files.retain(|file| file.extension().is_some_and(|ending| ending == "task"));
        files.sort();
        let load = |file: &PathBuf| {
            serde_json::from_slice(&fs::read(file)?).with_context(|| format!("{} is damaged", file.display()))
        };
        files.iter().map(load).collect()
    }

    pub fn file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.task", self.key))
    }

    pub fn save(&self, folder: &Path) -> anyhow::Result<()> {
        write_private(&self.file(folder), &serde_json::to_vec(self)?)?;
        Ok(File::open(folder)?.sync_all()?)
    }
}
