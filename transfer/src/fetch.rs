//! Turns a location into a file or folder on this host.

use std::fs;
use std::path::{Path, PathBuf};

use anagrammer_proto::time::Time;
use anagrammer_spec::location::{Location, S3Path, normalized};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

use crate::{AwsVariables, Cache, IsStopped, Listed, archive, s3};

/// Fetches a job's inputs.
pub struct Fetcher<'a> {
    /// Keeps what has been downloaded.
    pub cache: &'a Cache,
    /// Where the submitter's `/` is: that itself, or the folder to which its files were shipped.
    pub root: PathBuf,
    /// Stands for one job. For the same value a URL is asked for once; for another, its server is asked whether it has
    /// changed.
    pub occasion: Time,
    /// How to reach S3.
    pub aws: &'a AwsVariables,
    /// Says when to give up a download.
    pub is_stopped: IsStopped<'a>,
}

impl Fetcher<'_> {
    /// Where a path of the submitter's is on this host.
    pub fn here(&self, path: &Path) -> PathBuf {
        let path = normalized(path);
        self.root.join(path.strip_prefix("/").unwrap_or(&path))
    }

    /// Returns where the location is on this host. A file of the submitter's stays where it is. A download goes into
    /// `folder`, and so does all of an archive.
    pub fn fetch(&self, location: &Location, folder: &Path) -> anyhow::Result<PathBuf> {
        let path = match location {
            Location::Path(path) => self.here(path),
            Location::Web(url) => {
                let name = Some(location.name()).filter(|name| !name.is_empty()).unwrap_or("index".into());
                let target = folder.join(os_text::path(&name));
                fs::create_dir_all(folder)?;
                self.download(url, &target).with_context(|| format!("cannot fetch {location}"))?;
                target
            }
            Location::S3(object) => {
                let target = folder.join(object.local_name());
                fs::create_dir_all(folder)?;
                self.download_from_s3(object, &target).with_context(|| format!("cannot fetch {location}"))?;
                target
            }
            Location::Jar(zip, entry) => {
                fs::create_dir_all(folder)?;
                let downloads = tempfile::tempdir_in(folder)?;
                archive::unpack(&self.fetch(zip, downloads.path())?, folder)
                    .with_context(|| format!("cannot unpack {zip}"))?;
                folder.join(os_text::path(entry))
            }
        };
        ensure!(path.exists(), "there is no file {location}");
        Ok(path)
    }

    /// Writes an object, or a folder of them, to `target`.
    pub fn download_from_s3(&self, source: &S3Path, target: &Path) -> anyhow::Result<()> {
        let client = s3::Client::new(self.aws, &source.bucket, self.is_stopped)?;
        if source.is_folder() {
            client.download_folder(source, target, self.cache)
        } else {
            client.download(&source.key, target, self.cache)
        }
    }

    /// The objects in a folder of S3's, and below it.
    pub fn list(&self, folder: &S3Path) -> anyhow::Result<Vec<Listed>> {
        s3::Client::new(self.aws, &folder.bucket, self.is_stopped)?.list(&folder.prefix())
    }
}
