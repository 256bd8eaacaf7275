//! Files under the names by which they travel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use anyhow::anyhow;
use walkdir::WalkDir;

/// Each file or folder by its relative name, as [`os_text::encode`] writes it, with where it is here.
pub type Tree = BTreeMap<String, PathBuf>;

/// `root` under `name`, and all below it. Links are followed.
pub fn walk(name: &str, root: &Path) -> anyhow::Result<Tree> {
    let mut tree = Tree::new();
    for found in WalkDir::new(root).follow_links(true) {
        let found = found.map_err(unreadable)?;
        let below = os_text::encode(found.path().strip_prefix(root)?);
        if found.file_type().is_file() || found.file_type().is_dir() {
            tree.insert([name, &below].join("/").trim_matches('/').into(), found.into_path());
        }
    }
    Ok(tree)
}

/// Keeps the system's error as the cause.
pub(crate) fn unreadable(error: walkdir::Error) -> anyhow::Error {
    let text = format!("cannot read a file of the job: {error}");
    error
        .into_io_error()
        .map_or_else(|| anyhow!(text.clone()), |cause| std::io::Error::new(cause.kind(), text.clone()).into())
}

/// The files below a folder.
pub fn files_in(folder: &Path) -> anyhow::Result<Tree> {
    Ok(walk("", folder)?.into_iter().filter(|(_, path)| path.is_file()).collect())
}

/// A submitter's files, as they travel with a job that names them by absolute path.
pub fn shipped(paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<Tree> {
    let trees = paths.into_iter().map(|path| walk(&anagrammer_proto::kind::shipped_name(&path), &path));
    Ok(trees.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten().collect())
}
