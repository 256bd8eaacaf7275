//! Lists of files, each under the relative name that it has in a job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_spec::pattern::Pattern;
use anagrammer_unix::os_text;
use anyhow::anyhow;
use walkdir::WalkDir;

/// Each file or folder by its relative name, as [`os_text::encode`] writes it, with where it is here.
pub type Tree = BTreeMap<String, PathBuf>;

/// Lists `root` as `name`, and all below it. Links are followed.
pub fn walk(name: &str, root: &Path) -> anyhow::Result<Tree> {
    collect(name, root, WalkDir::new(root).follow_links(true))
}

/// The files, folders and links below a folder. Links are not followed.
pub fn contents(folder: &Path) -> anyhow::Result<Tree> {
    collect("", folder, WalkDir::new(folder).min_depth(1))
}

fn collect(name: &str, root: &Path, walk: WalkDir) -> anyhow::Result<Tree> {
    let mut tree = Tree::new();
    for found in walk {
        let found = found.map_err(unreadable)?;
        let kind = found.file_type();
        if kind.is_file() || kind.is_dir() || kind.is_symlink() {
            tree.insert(joined(name, found.path().strip_prefix(root)?), found.into_path());
        }
    }
    Ok(tree)
}

/// The name of what is at the relative path `below` in the folder `name`. Either may be empty.
pub fn joined(name: &str, below: &Path) -> String {
    [name, &os_text::encode(below)].join("/").trim_matches('/').into()
}

/// The names of the folders above `name`, from the top down.
pub fn folders_above(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

/// Names the path, and keeps the system's error as the cause.
pub fn unreadable(error: walkdir::Error) -> anyhow::Error {
    let context = format!("cannot read {}", error.path().unwrap_or(Path::new("a file")).display());
    error.into_io_error().map_or_else(|| anyhow!("it links to a folder above it"), Into::into).context(context)
}

/// What a shell's pattern matches, in order. A relative pattern starts from `root`. Names need not be UTF-8.
pub fn matches(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let found = Pattern::for_outputs(pattern).find(root);
    found.iter().map(|name| if name.is_empty() { root.into() } else { root.join(os_text::decode(name)) }).collect()
}

/// The files below a folder.
pub fn files_in(folder: &Path) -> anyhow::Result<Tree> {
    Ok(walk("", folder)?.into_iter().filter(|(_, path)| path.is_file()).collect())
}

/// A submitter's files, as they travel with a job that names them by absolute path.
pub fn shipped(paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<Tree> {
    let trees = paths.into_iter().map(|path| walk(&anagrammer_spec::kind::shipped_name(&path), &path));
    Ok(trees.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten().collect())
}
