//! What lies where in a state folder.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::access::{
    ADDRESS_FILE, BLOBS_FOLDER, JOBS_FOLDER, TOKEN_FILE, log_file, log_folder, stdin_folder,
};

/// The folder with a server's database, token and files.
#[derive(Clone)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    /// This does not make the folder.
    pub fn new(root: PathBuf) -> StateFolder {
        StateFolder(root)
    }

    /// All that it holds is for its owner alone, even where the folder itself was made by someone else.
    pub(super) fn create(&self) -> io::Result<()> {
        [self.blobs(), self.jobs()]
            .iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The SQLite file.
    pub fn database(&self) -> PathBuf {
        self.0.join("state.db")
    }

    /// The file with the API's token.
    pub fn token(&self) -> PathBuf {
        self.0.join(TOKEN_FILE)
    }

    /// The file with the server's URL.
    pub fn address(&self) -> PathBuf {
        self.0.join(ADDRESS_FILE)
    }

    /// The content store's files, each named by its hash.
    pub fn blobs(&self) -> PathBuf {
        self.0.join(BLOBS_FOLDER)
    }

    /// Holds nothing but room on the disk.
    pub(super) fn reserve(&self) -> PathBuf {
        self.0.join("reserve")
    }

    /// Holds a folder for each job that has files.
    pub fn jobs(&self) -> PathBuf {
        self.0.join(JOBS_FOLDER)
    }

    /// A job's logs, and whatever else it keeps outside the database and the content store.
    pub fn job(&self, job: JobId) -> PathBuf {
        self.jobs().join(job.to_string())
    }

    /// What a workload's driver keeps between its starts.
    pub fn workload(&self, job: JobId) -> PathBuf {
        self.job(job).join("workload")
    }

    /// For the state of a job's hub.
    pub fn hub(&self, job: JobId) -> PathBuf {
        self.job(job).join("hub")
    }

    /// Holds what a job's members read on stdin, in files that are named by their indexes.
    pub fn stdins(&self, job: JobId) -> PathBuf {
        self.0.join(stdin_folder(job))
    }

    /// What one of them reads.
    pub fn stdin(&self, Member { job, index }: Member) -> PathBuf {
        self.stdins(job).join(index.to_string())
    }

    /// Holds a member's logs.
    pub fn logs(&self, member: Member) -> PathBuf {
        self.0.join(log_folder(member))
    }

    /// One channel of the attempt that began at `started`.
    pub fn log(&self, member: Member, started: Time, channel: Channel) -> PathBuf {
        self.0.join(log_file(member, started, channel))
    }

    /// Makes a new file's name, and those of the folders above it, survive a power loss.
    pub fn sync_name(&self, path: &Path) -> io::Result<()> {
        path.ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.0)
            .try_for_each(|folder| std::fs::File::open(folder)?.sync_all())
    }
}
