//! Asks S3 which version it has of a member's inputs and outputs, without fetching them.
//!
//! An executor records these in the member's result, and a server compares them before it reuses that result.

use std::collections::BTreeMap;

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::time::Time;
use anagrammer_spec::location::{Location, S3Path};
use anagrammer_spec::placeholders::Placeholders;
use anyhow::Context;
use parking_lot::Mutex;

use crate::{AwsVariables, IsStopped, is_not_found, s3};

/// The version of an object that is not there.
pub const MISSING: &str = "missing";
const MAX_REMEMBERED: usize = 10_000;

/// Versions by URI.
pub type Versions = BTreeMap<String, String>;

/// The versions of the inputs that all members of a job have, by the time of its submission and their URIs.
///
/// A host may keep such an input for the rest of its job, so the version that was seen first counts.
#[derive(Default)]
pub struct SharedVersions(Mutex<BTreeMap<(Option<Time>, String), String>>);

/// The objects of one member.
pub struct Objects<'a> {
    /// Its job's spec, with all the job's variables.
    pub spec: &'a CommandSpec,
    /// Its item.
    pub item: &'a str,
    /// Says when to give up.
    pub is_stopped: IsStopped<'a>,
}

impl Objects<'_> {
    /// Those of its declared inputs.
    pub fn inputs(&self, shared: &SharedVersions) -> anyhow::Result<Versions> {
        let mut versions = Versions::new();
        for template in self.spec.declared_inputs() {
            for (uri, object) in self.named_by(template) {
                let key = (self.spec.submitted, uri.clone());
                let known = shared.0.lock().get(&key).cloned();
                let mut version = known.map_or_else(|| self.version(&object), Ok)?;
                if !Placeholders::of(self.spec).are_in(template) {
                    let mut shared = shared.0.lock();
                    if shared.len() >= MAX_REMEMBERED {
                        shared.clear();
                    }
                    version = shared.entry(key).or_insert(version).clone();
                }
                versions.insert(uri, version);
            }
        }
        Ok(versions)
    }

    /// Those of the single objects that it alone writes.
    pub fn outputs(&self) -> anyhow::Result<Versions> {
        let is_own = |template: &&String| !self.spec.has_items || Placeholders::of(self.spec).are_in(template);
        let objects = self.spec.outputs.iter().filter(is_own).flat_map(|template| self.named_by(template));
        objects
            .filter(|(_, object)| !object.is_folder())
            .map(|(uri, object)| Ok((uri, self.version(&object)?)))
            .collect()
    }

    fn named_by(&self, template: &str) -> impl Iterator<Item = (String, S3Path)> + use<> {
        // A command that names a URI has a fresh folder.
        let may_be_uri = self.spec.cwd.is_none() || self.spec.kind.is_some();
        let names = if may_be_uri { Placeholders::of(self.spec).expand(template, self.item) } else { Vec::new() };
        names.into_iter().filter_map(|name| object_at(&name).map(|object| (name, object)))
    }

    fn version(&self, object: &S3Path) -> anyhow::Result<String> {
        let ask = || {
            let client = s3::Client::new(&AwsVariables::of(&self.spec.env), &object.bucket, self.is_stopped)?;
            if !object.is_folder() {
                return Ok(client.etag(&object.key)?.unwrap_or_default());
            }
            let mut hasher = blake3::Hasher::new();
            for listed in client.list(&object.key)? {
                hasher.update(format!("{}\0{}\0{}\0", listed.name, listed.bytes, listed.version).as_bytes());
            }
            Ok(hasher.finalize().to_hex()[..32].into())
        };
        match ask() {
            Err(error) if is_not_found(&error) => Ok(MISSING.into()),
            version => version.with_context(|| format!("cannot look at {object}")),
        }
    }
}

/// The object or folder in S3 that a name means, or whose archive it leads into.
pub fn object_at(name: &str) -> Option<S3Path> {
    if !name.contains("://") {
        return None;
    }
    match name.parse::<Location>().ok()?.container() {
        Location::S3(object) => Some(object.clone()),
        _ => None,
    }
}
