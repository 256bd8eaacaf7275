//! Sums up each of a member's declared inputs in one hash.
//!
//! An executor records these in the member's result, and a server compares them before it reuses that result. They go
//! by the names and contents of files alone, so they are the same in the submitter's folder and in a fresh one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::kind::shipped_name;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::pattern::{Pattern, plain};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::os_text;
use parking_lot::Mutex;
use walkdir::WalkDir;

use crate::hashes::Hashes;
use crate::objects::SharedVersions;
use crate::tree;

/// A folder with more files is not looked through for each of a job's members, if they are short.
const LARGE_FOLDER_FILES: usize = 100;
/// What was found in such a folder counts for this long for each file in it.
const TRUST_PER_FILE: Duration = Duration::from_micros(200);
const DIGITS: usize = 32;

/// The state of one declared input.
#[derive(Clone, PartialEq)]
pub struct Fingerprint {
    /// A hash of its files' names and contents.
    pub content: String,
    /// Changes when a file on disk is written, even with what it had.
    writes: u64,
    /// When any of it last changed on disk.
    pub changed: SystemTime,
}

/// What the server has listed for one member.
#[derive(Default)]
pub struct Listing {
    /// The paths among which patterns find their matches.
    pub names: Vec<String>,
    /// The content of each file that comes from the store, by path.
    stored: BTreeMap<String, String>,
}

/// Takes fingerprints.
pub struct Fingerprinter {
    /// Those of single files.
    pub hashes: Hashes,
    /// Those of objects in S3.
    pub objects: SharedVersions,
    large_folders: Mutex<HashMap<(JobId, PathBuf), Arc<Found>>>,
}

/// What is on disk at or below one path.
struct Found {
    /// Each file's content, by its path from there.
    files: BTreeMap<String, String>,
    fingerprint: Fingerprint,
    trusted_until: Instant,
}

impl Listing {
    /// Adds a file whose content is known, in place of any at its path.
    pub fn add_stored(&mut self, entry: &FileEntry) {
        let content = entry.blob.clone().or_else(|| entry.link.as_ref().map(|link| format!("-> {link}")));
        self.stored.extend(content.map(|content| (plain(&entry.path), content)));
    }

    /// The stored files at or below `path`, by their paths from there.
    fn below(&self, path: &str) -> BTreeMap<String, String> {
        let start = if path.is_empty() { String::new() } else { format!("{path}/") };
        let inside = self.stored.range(start.clone()..);
        let inside = inside.map_while(|(name, content)| Some((name.strip_prefix(&start)?.into(), content.clone())));
        inside.chain(self.stored.get(path).map(|content| (String::new(), content.clone()))).collect()
    }
}

impl Fingerprinter {
    /// See [`Hashes::new`].
    pub fn new(state: Option<&Path>) -> Fingerprinter {
        Fingerprinter {
            hashes: Hashes::new(state),
            objects: SharedVersions::default(),
            large_folders: Mutex::default(),
        }
    }

    /// Those of the member of `job` that has this item, by each input's name or pattern. One on the web has none.
    pub fn of(&self, job: JobId, spec: &CommandSpec, item: &str, listing: &Listing) -> BTreeMap<String, Fingerprint> {
        let folder = spec.cwd.as_deref().map(os_text::path);
        let of_path = |path: &str| {
            let on_disk = folder.as_ref().map(|folder| folder.join(os_text::decode(path)));
            self.of_path(job, on_disk, listing.below(path))
        };
        let placeholders = Placeholders::of(spec);
        let mut fingerprints = BTreeMap::new();
        for template in spec.declared_inputs() {
            if is_pattern(template) {
                for text in placeholders.expand_pattern(template, item) {
                    let pattern = Pattern::new(&text);
                    let matches = BTreeSet::from_iter(listing.names.iter().filter_map(|name| pattern.matched(name)));
                    fingerprints.insert(plain(&text), joined(matches.into_iter().map(|path| (path, of_path(path)))));
                }
                continue;
            }
            for name in placeholders.expand(template, item) {
                if !is_uri(&name) {
                    let name = plain(&name);
                    let fingerprint = of_path(&name);
                    fingerprints.insert(name, fingerprint);
                } else if let Some(path) = name.parse::<Location>().ok().as_ref().and_then(Location::path) {
                    let shipped = listing.below(&plain(&shipped_name(path)));
                    let fingerprint = self.of_path(job, spec.local.then(|| path.into()), shipped);
                    fingerprints.insert(os_text::encode(path), fingerprint);
                }
            }
        }
        fingerprints
    }

    /// Of what is on disk, with the `stored` files laid over it.
    fn of_path(&self, job: JobId, on_disk: Option<PathBuf>, mut stored: BTreeMap<String, String>) -> Fingerprint {
        // A stored file leaves nothing of what is at its path.
        let Some(path) = on_disk.filter(|_| !stored.contains_key("")) else {
            return Fingerprint { content: sum(&stored), writes: 0, changed: SystemTime::UNIX_EPOCH };
        };
        let found = self.find(job, path);
        if stored.is_empty() {
            return found.fingerprint.clone();
        }
        let mut files = found.files.clone();
        files.append(&mut stored);
        Fingerprint { content: sum(&files), ..found.fingerprint }
    }

    fn find(&self, job: JobId, path: PathBuf) -> Arc<Found> {
        let key = (job, path);
        let is_trusted = |found: &Arc<Found>| Instant::now() < found.trusted_until;
        if let Some(found) = self.large_folders.lock().get(&key).cloned().filter(is_trusted) {
            return found;
        }
        let found = Arc::new(self.walk(&key.1));
        if found.files.len() > LARGE_FOLDER_FILES {
            let mut large_folders = self.large_folders.lock();
            large_folders.retain(|_, found| is_trusted(found));
            large_folders.insert(key, found.clone());
        }
        found
    }

    /// What cannot be read counts as missing, as it is for the member.
    fn walk(&self, root: &Path) -> Found {
        let mut files = BTreeMap::new();
        let mut writes = 0_u64;
        let mut changed = Duration::ZERO;
        for entry in WalkDir::new(root).follow_links(true).into_iter().flatten() {
            let Ok(metadata) = entry.path().metadata() else { continue };
            changed = changed.max(Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32));
            let Some(Ok(hash)) = metadata.is_file().then(|| self.hashes.of(entry.path(), &metadata)) else { continue };
            let below = entry.path().strip_prefix(root).unwrap_or(entry.path());
            files.insert(tree::joined("", below), hash.to_string());
            let mut write = DefaultHasher::new();
            (metadata.ino(), metadata.mtime(), metadata.mtime_nsec()).hash(&mut write);
            writes = writes.wrapping_add(write.finish());
        }
        Found {
            fingerprint: Fingerprint { content: sum(&files), writes, changed: SystemTime::UNIX_EPOCH + changed },
            trusted_until: Instant::now() + TRUST_PER_FILE * files.len() as u32,
            files,
        }
    }
}

/// Of all that a pattern matches.
fn joined<'a>(matches: impl Iterator<Item = (&'a str, Fingerprint)>) -> Fingerprint {
    let mut contents = BTreeMap::new();
    let mut writes = 0_u64;
    let mut changed = SystemTime::UNIX_EPOCH;
    for (path, fingerprint) in matches {
        contents.insert(path.into(), fingerprint.content);
        writes = writes.wrapping_add(fingerprint.writes);
        changed = changed.max(fingerprint.changed);
    }
    Fingerprint { content: sum(&contents), writes, changed }
}

fn sum(contents: &BTreeMap<String, String>) -> String {
    let mut hasher = blake3::Hasher::new();
    for (name, content) in contents {
        hasher.update(name.as_bytes()).update(b"\0").update(content.as_bytes()).update(b"\0");
    }
    hasher.finalize().to_hex()[..DIGITS].into()
}

impl Fingerprint {
    /// Whether nobody has written to the input between the two. A new link or mode is no change.
    pub fn is_same_as(&self, later: &Fingerprint) -> bool {
        self.content == later.content && self.writes == later.writes
    }
}
