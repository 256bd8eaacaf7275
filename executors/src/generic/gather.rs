//! Collects the files, folders and links that a member's outputs consist of.
//!
//! A link stays a link if what it points to is delivered too. If not, it would dangle, so the content goes in its place.

use std::collections::HashSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anagrammer_spec::location::normalized;
use anagrammer_transfer::tree::{self, Tree};
use anagrammer_unix::os_text;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::snapshot::Snapshot;

/// What to collect.
pub struct Selection<'a> {
    /// Names are relative to this.
    pub root: &'a Path,
    /// Where to look: at these paths and below them.
    pub starts: HashSet<PathBuf>,
    /// The starts that the job names outright. Such a file goes even if it is unchanged.
    pub named: HashSet<PathBuf>,
    /// What the member was given. Unless it is named, that is left out if it has not changed.
    pub snapshot: &'a Snapshot,
    /// Whether the receiver has what the member was given.
    pub is_for_submitter: bool,
    /// False for a zip, in which a link is of little use.
    pub keeps_links: bool,
    /// The submitter's. A folder that is more private than this would make it is listed, so that its mode travels.
    umask: u32,
    /// A folder for drafts, such as links that must be written anew.
    pub scratch: &'a Path,
}

/// What was collected. Links that were written anew last as long as this does.
#[derive(Default)]
pub struct Gathered {
    pub files: Tree,
    rewritten_links: Vec<TempDir>,
    /// The folders that are being copied in place of links to them.
    following: Vec<PathBuf>,
}

impl<'a> Selection<'a> {
    /// Selects nothing until `starts` is filled in.
    pub fn new(root: &'a Path, snapshot: &'a Snapshot, umask: Option<u32>, scratch: &'a Path) -> Selection<'a> {
        Selection {
            root,
            starts: HashSet::new(),
            named: HashSet::new(),
            snapshot,
            is_for_submitter: false,
            keeps_links: true,
            umask: umask.unwrap_or(0o022),
            scratch,
        }
    }

    /// Walks the `starts`, and names all that is to go.
    pub fn gather(&self) -> anyhow::Result<Gathered> {
        let mut gathered = Gathered::default();
        for start in &self.starts {
            self.add(&mut gathered, &os_text::encode(start.strip_prefix(self.root)?), start)?;
        }
        // A file may have been named by way of a link. That link must then arrive as a folder.
        let parents = gathered.files.keys().flat_map(|name| tree::folders_above(name));
        for parent in HashSet::<String>::from_iter(parents.map(String::from)) {
            if gathered.files.get(&parent).is_some_and(|path| path.is_symlink()) {
                gathered.files.remove(&parent);
            }
        }
        Ok(gathered)
    }

    /// Adds what is wanted of `start` and all below it, under `name`.
    fn add(&self, gathered: &mut Gathered, name: &str, start: &Path) -> anyhow::Result<()> {
        for found in WalkDir::new(start).follow_root_links(false) {
            let found = found.map_err(tree::unreadable)?;
            let name = tree::joined(name, found.path().strip_prefix(start)?);
            let kind = found.file_type();
            let is_named = self.named.contains(found.path());
            let is_copy = !gathered.following.is_empty();
            let is_wanted = is_named || is_copy || (!name.is_empty() && self.snapshot.is_new(found.path()));
            if !is_wanted {
                continue;
            }
            if kind.is_symlink() {
                self.add_link(gathered, name, found.path())?;
            } else if kind.is_file() || (kind.is_dir() && self.must_be_listed(found.path())?) {
                gathered.files.insert(name, found.into_path());
            }
        }
        Ok(())
    }

    /// Whether the folder is empty or has an unusual mode. Any other arrives with what is in it.
    fn must_be_listed(&self, folder: &Path) -> std::io::Result<bool> {
        let usual_rights = 0o055 & !self.umask;
        let is_private = folder.metadata()?.permissions().mode() & usual_rights != usual_rights;
        Ok(is_private || folder.read_dir()?.next().is_none())
    }

    /// Adds the link, or else a copy of what it leads to.
    fn add_link(&self, gathered: &mut Gathered, name: String, link: &Path) -> anyhow::Result<()> {
        let Some(real) = link.canonicalize().ok().filter(|real| real.is_file() || real.is_dir()) else {
            gathered.files.insert(name, link.into());
            return Ok(());
        };
        let is_loop =
            gathered.following.contains(&real) || link.parent().unwrap_or(link).canonicalize()?.starts_with(&real);
        let root = self.root.canonicalize()?;
        let kept = match real.strip_prefix(root) {
            Ok(inner) if is_loop || (self.keeps_links && self.is_delivered(inner)) => {
                Some(self.link_to(gathered, &name, link, inner)?)
            }
            // A folder of the host's, such as /usr, is not the member's result.
            Err(_) if is_loop || (real.is_dir() && !self.named.contains(link)) => Some(link.into()),
            _ => None,
        };
        if let Some(link) = kept {
            gathered.files.insert(name, link);
            return Ok(());
        }
        gathered.following.push(real.clone());
        self.add(gathered, &name, &real)?;
        gathered.following.pop();
        Ok(())
    }

    /// Whether the receiver will have what is at this path below the root.
    fn is_delivered(&self, inner: &Path) -> bool {
        let path = self.root.join(inner);
        path.ancestors().any(|folder| self.starts.contains(folder))
            && (self.is_for_submitter || self.snapshot.is_new(&path))
    }

    /// A link that leads from `name` to `inner` wherever the root is put: `link` itself, if it does.
    fn link_to(&self, gathered: &mut Gathered, name: &str, link: &Path, inner: &Path) -> anyhow::Result<PathBuf> {
        let name = os_text::path(name);
        let folder = name.parent().unwrap_or(&name);
        // No path can name this folder, so none that leaves it comes back in.
        let anywhere = Path::new("/\0");
        let reached = normalized(&anywhere.join(folder).join(link.read_link()?));
        let has_same_target = |next: &Path| self.root.join(next).canonicalize().ok() == link.canonicalize().ok();
        if reached.strip_prefix(anywhere).is_ok_and(|next| self.is_delivered(next) && has_same_target(next)) {
            return Ok(link.into());
        }
        let shared = folder.iter().zip(inner).take_while(|(from, to)| from == to).count();
        let mut way = PathBuf::from_iter(folder.iter().skip(shared).map(|_| ".."));
        way.extend(inner.iter().skip(shared));
        let draft = tempfile::tempdir_in(self.scratch)?;
        let rewritten = draft.path().join("link");
        symlink(if way.as_os_str().is_empty() { Path::new(".") } else { &way }, &rewritten)?;
        gathered.rewritten_links.push(draft);
        Ok(rewritten)
    }
}
