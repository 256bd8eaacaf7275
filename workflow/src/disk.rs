//! The source files that a step can see, and the keys by which different steps' paths are compared.
//!
//! A *key* is a path from the workflow's folder, or an absolute one if it leads elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::JobRequest;
use anagrammer_spec::location::{Location, is_uri, normalized};
use anagrammer_spec::pattern::{Pattern, escape, has_wildcard, plain};
use anagrammer_unix::{folders, os_text};

/// Starts the key of a URI. No path has it.
const URI_ROOT: &str = "/\0/";

/// One step's view of the files.
pub struct Disk<'a> {
    /// The workflow's folder.
    root: Option<&'a Path>,
    /// The step's folder, if it is on this machine.
    folder: Option<PathBuf>,
    /// Whether that is another than the workflow's.
    pub is_elsewhere: bool,
    /// Without one: the files that came with its request, and whether each is a folder.
    uploaded: BTreeMap<String, bool>,
}

/// A pattern of one step's, made fit to match keys.
pub struct KeyPattern {
    pub pattern: Pattern,
    /// The folders before its first wildcard, as the step writes them.
    head: String,
    head_key: String,
}

impl<'a> Disk<'a> {
    pub fn of(job: &JobRequest, root: Option<&'a Path>) -> Disk<'a> {
        let cwd = job.cwd.as_ref().map(|cwd| root.unwrap_or(Path::new("/")).join(os_text::decode(cwd)));
        let folder = cwd.or(root.map(Path::to_owned));
        let mut uploaded = BTreeMap::new();
        for file in &job.files {
            let path = plain(&file.path);
            uploaded.extend(folders_above(&path).map(|folder| (folder.to_string(), true)));
            uploaded.insert(path, file.is_folder());
        }
        Disk { root, is_elsewhere: folder.as_deref() != root, folder, uploaded }
    }

    /// The key of one of the step's paths or URIs. That of a path in an archive is the archive's.
    pub fn key(&self, name: &str) -> String {
        if is_uri(name) {
            let uri = name.parse::<Location>().map_or_else(|_| name.into(), |location| location.container().uri());
            return plain(&format!("{URI_ROOT}{uri}"));
        }
        let is_key = !self.is_elsewhere && !name.starts_with('/') && !name.contains("..");
        let Some(folder) = self.folder.as_ref().filter(|_| !is_key) else { return plain(name) };
        let path = normalized(&folder.join(os_text::decode(name)));
        plain(&os_text::encode(self.root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(&path)))
    }

    pub fn key_pattern(&self, text: &str) -> KeyPattern {
        if is_uri(text) {
            let key = self.key(text);
            return KeyPattern { pattern: Pattern::new(&key), head: String::new(), head_key: String::new() };
        }
        let before_wildcard = text.split(['*', '?', '[']).next().unwrap_or_default();
        let (head, tail) = text.split_at(before_wildcard.rfind('/').map_or(0, |slash| slash + 1));
        let head_key = self.key(head);
        KeyPattern { pattern: Pattern::new(&joined(&escape(&head_key), tail)), head: plain(head), head_key }
    }

    /// Whether there is a folder at `name`, or `None` if there is nothing.
    pub fn is_folder(&self, name: &str) -> Option<bool> {
        let on_disk = self.folder.as_ref().and_then(|folder| folder.join(os_text::decode(name)).metadata().ok());
        on_disk.map(|found| found.is_dir()).or_else(|| self.uploaded.get(&plain(name)).copied())
    }

    /// The names that match, sorted.
    pub fn find(&self, text: &str) -> Vec<String> {
        let pattern = Pattern::new(text);
        if let Some(folder) = &self.folder {
            return pattern.find(folder);
        }
        let files = starting_with(&self.uploaded, &pattern.prefix()).map(|(path, is_folder)| {
            let path = if *is_folder { format!("{path}/") } else { path.clone() };
            pattern.matched(&path).map(String::from)
        });
        BTreeSet::from_iter(files.flatten()).into_iter().collect()
    }

    /// What is in a folder on this machine.
    pub fn children(&self, name: &str) -> Vec<String> {
        let entries = self.folder.iter().flat_map(|folder| folders::entries(&folder.join(os_text::decode(name))));
        entries.map(|entry| joined(name, &os_text::encode(entry.file_name()))).collect()
    }

    /// Whether a template with wildcards is the very name of a file, and so is not meant as a pattern.
    pub fn has_file_called(&self, template: &str) -> bool {
        has_wildcard(template) && self.is_folder(template).is_some()
    }
}

impl KeyPattern {
    /// What the step calls the file with this key, which the pattern has matched.
    pub fn name_of(&self, key: &str) -> String {
        joined(&self.head, key.strip_prefix(&self.head_key).unwrap_or(key).trim_start_matches('/'))
    }
}

fn joined(folder: &str, below: &str) -> String {
    if folder.is_empty() { below.into() } else { format!("{}/{below}", folder.trim_end_matches('/')) }
}

/// From the nearest up.
pub fn folders_above(key: &str) -> impl Iterator<Item = &str> {
    key.rmatch_indices('/').map(|(end, _)| &key[..end]).filter(|folder| !folder.is_empty())
}

/// Whether the last name has an ending, as few folders' names have.
pub fn has_ending(key: &str) -> bool {
    Path::new(key).extension().is_some()
}

/// The entries whose keys start with the prefix.
pub fn starting_with<'m, V>(
    map: &'m BTreeMap<String, V>,
    prefix: &str,
) -> impl Iterator<Item = (&'m String, &'m V)> + use<'m, V> {
    let end = format!("{prefix}{}{}", char::MAX, char::MAX);
    map.range::<str, _>((Bound::Included(prefix), Bound::Excluded(end.as_str())))
}

/// A key for people to read. A URL's may have a password, which is left out.
pub fn shown(key: &str) -> String {
    match key.strip_prefix(URI_ROOT) {
        Some(uri) => format!(".../{}", uri.split('?').next().unwrap_or(uri).rsplit('/').next().unwrap_or_default()),
        None => os_text::on_one_line(key),
    }
}
