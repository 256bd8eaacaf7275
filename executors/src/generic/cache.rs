//! Jobs' input files, fetched once for each host and user, and kept by content.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anagrammer_proto::files::{is_blob_name, receive};
use anagrammer_proto::job::JobId;
use anyhow::ensure;

use super::server::Server;
use crate::Stop;

const MAX_BYTES: u64 = 4 << 30;

pub struct Cache {
    folder: PathBuf,
    /// Bytes fetched since the last trim. It starts high, so that the first fetch trims what others left.
    fetched: AtomicU64,
}

impl Cache {
    pub fn new(parent: PathBuf) -> Cache {
        Cache {
            folder: parent.join(format!("anagrammer-cache-{}", rustix::process::geteuid().as_raw())),
            fetched: MAX_BYTES.into(),
        }
    }

    /// A copy, not a link: a job may change its files.
    pub fn copy(&self, job: JobId, blob: &str, target: &Path, server: &Server, stop: &Stop) -> anyhow::Result<()> {
        ensure!(is_blob_name(blob), "\"{blob}\" is not a hash");
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let folder = self.folder.symlink_metadata()?;
        let private = folder.uid() == rustix::process::geteuid().as_raw() && folder.mode() & 0o077 == 0;
        ensure!(private, "others can write to {}, so it cannot be trusted; remove it", self.folder.display());

        // Slots that want the same file wait for one fetch.
        let lock = File::create(self.folder.join(format!("{}.lock", &blob[..2])))?;
        lock.lock()?;
        let cached = self.folder.join(blob);
        let is_new = !cached.exists();
        if is_new {
            server.insist(stop, |rest| {
                let mut content = rest.request("GET", &format!("/executor/jobs/{job}/blobs/{blob}"), ())?;
                receive(&mut content, blob, &cached, Permissions::from_mode(0o600))
                    .map_err(|error| rest.while_receiving(error))
            })?;
        }
        let mut source = File::open(&cached)?;
        drop(lock);
        source.set_modified(SystemTime::now())?;
        let size = std::io::copy(&mut source, &mut File::create(target)?)?;
        if is_new && self.fetched.fetch_add(size, Ordering::Relaxed) + size > MAX_BYTES / 16 {
            self.fetched.store(0, Ordering::Relaxed);
            self.trim()?;
        }
        Ok(())
    }

    /// Keeps the most recently used files that fit.
    fn trim(&self) -> std::io::Result<()> {
        let blobs =
            self.folder.read_dir()?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_blob_name));
        let mut blobs: Vec<_> = blobs.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        blobs.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (rank, (metadata, path)) in blobs.iter().enumerate() {
            total += metadata.len();
            if total > MAX_BYTES && rank > 0 {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
