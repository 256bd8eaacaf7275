//! What a run's members are given. A result is reused only for a member that would be given the same.
//!
//! Resources, limits, where it runs and a member's place in the list are no part of that.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_spec::command::appends_line;
use anagrammer_spec::inputs::member_inputs;
use anagrammer_spec::placeholders::ITEM_PLACEHOLDER;
use anagrammer_transfer::files::{hash_of, write_private};
use anagrammer_transfer::{map_in_parallel, tree};
use serde::{Deserialize, Serialize};

use super::paths::local_path;
use super::shared_outputs::SharedOutputs;

/// The identities of all of one job's members. It is stored as JSON, and the default one matches no other.
#[derive(Default, Serialize, Deserialize)]
pub struct Identity {
    /// A hash of what all members are given, the content of their files aside.
    shared: String,
    /// A hash of the content of each declared file or folder, by the name that the job gives it.
    contents: BTreeMap<String, String>,
    /// Until the run ends: a hash of each one's times of change. One that is edited meanwhile and put back has the
    /// same content, though a member may have read another.
    stamps: BTreeMap<String, String>,
    pub outputs: SharedOutputs,
}

impl Identity {
    /// Reads every declared input. One on the web is known by its URL alone.
    pub fn of(job: &JobRequest) -> anyhow::Result<Identity> {
        let declared = member_inputs(job).map_err(anyhow::Error::msg)?.chain(job.include.iter().cloned());
        let mut sources = BTreeMap::new();
        for name in declared {
            let Some(path) = local_path(job.cwd.as_deref(), &name) else { continue };
            let is_missing = !path.exists();
            sources.insert(name, path);
            // That gets the job refused, so there is no need to look at a million more.
            if is_missing {
                break;
            }
        }
        let stamps = sources.iter().filter_map(|(name, path)| Some((name.clone(), stamp_tree(path)?))).collect();
        let hashes = map_in_parallel(&Vec::from_iter(sources.values()), |path| anyhow::Ok(hash_tree(path).ok()))?;
        let contents = sources.into_keys().zip(hashes).filter_map(|(name, hash)| Some((name, hash?))).collect();
        Ok(Identity { shared: shared_hash(job), contents, stamps, outputs: SharedOutputs::of(job) })
    }

    /// Loads a job's identity, if it has one, and completes it once none of its members runs. `cwd` is the job's.
    ///
    /// That forgets the content of the inputs that have been touched since they were read, and records the shared
    /// outputs.
    pub fn load_sealed(state: &Path, job: JobId, cwd: Option<&str>) -> std::io::Result<Option<Identity>> {
        let json = std::fs::read(file(state, job)).unwrap_or_default();
        let Ok(mut identity) = serde_json::from_slice::<Identity>(&json) else { return Ok(None) };
        if !identity.stamps.is_empty() || !identity.outputs.is_recorded() {
            identity.outputs.record();
            for (name, stamp) in std::mem::take(&mut identity.stamps) {
                if local_path(cwd, &name).and_then(|path| stamp_tree(&path)) != Some(stamp) {
                    identity.contents.remove(&name);
                }
            }
            identity.save(state, job)?;
        }
        Ok(Some(identity))
    }

    pub fn save(&self, state: &Path, job: JobId) -> std::io::Result<()> {
        write_private(&file(state, job), &serde_json::to_vec(self)?)
    }

    pub fn remove(state: &Path, job: JobId) {
        _ = std::fs::remove_file(file(state, job));
    }

    /// Whether the two differ at most in their lists and in the content of their files.
    pub fn is_of_same_work(&self, other: &Identity) -> bool {
        self.shared == other.shared
    }

    /// Whether this job's member with these declared `inputs` is given what `earlier`'s was. `is_own_output` says that the earlier
    /// member has rewritten an input, which is then checked as an output.
    pub fn matches(
        &self,
        earlier: &Identity,
        job: &JobRequest,
        inputs: &[String],
        is_own_output: impl Fn(&str) -> bool,
    ) -> bool {
        let is_same = |name: &String| {
            let content = self.contents.get(name);
            content == earlier.contents.get(name)
                && (content.is_some() || local_path(job.cwd.as_deref(), name).is_none())
        };
        self.is_of_same_work(earlier) && inputs.iter().all(|name| is_same(name) || is_own_output(name))
    }
}

/// Parameters are left out, as each member's are compared by name.
fn shared_hash(job: &JobRequest) -> String {
    let given = (&job.command, appends_line(job), &job.script, &job.input, &job.env, &job.image, &job.cwd, job.race);
    let mut hasher = blake3::Hasher::new();
    hasher.update(Json::of(&(given, &job.include, &job.inputs, &job.outputs)).text().as_bytes());
    // These count only where they are used, so that the hashes in older state folders still match.
    let placeholder = job.placeholder.as_deref().filter(|text| *text != ITEM_PLACEHOLDER);
    if job.setup.is_some() {
        hasher.update(Json::of(&job.setup).text().as_bytes());
    }
    if job.shell.is_some() || placeholder.is_some() || job.pipe {
        hasher.update(Json::of(&(&job.shell, placeholder, job.pipe)).text().as_bytes());
    }
    hasher.finalize().to_string()
}

fn file(state: &Path, job: JobId) -> PathBuf {
    state.join(format!("identity-{job}.json"))
}

/// A hash of the names and the content of a file, or of all in a folder.
fn hash_tree(root: &Path) -> anyhow::Result<String> {
    let mut hasher = blake3::Hasher::new();
    for (name, path) in tree::walk("", root)? {
        let content = if path.is_file() { hash_of(&path)? } else { String::new() };
        hasher.update(format!("{name}\0{content}\0").as_bytes());
    }
    Ok(hasher.finalize().to_hex()[..32].into())
}

/// A hash of their inodes and times of change.
fn stamp_tree(root: &Path) -> Option<String> {
    let mut hasher = blake3::Hasher::new();
    for path in tree::walk("", root).ok()?.values().filter(|path| path.is_file()) {
        let metadata = path.metadata().ok()?;
        hasher.update(format!("{} {} {} ", metadata.ino(), metadata.ctime(), metadata.ctime_nsec()).as_bytes());
    }
    Some(hasher.finalize().to_hex()[..16].into())
}
