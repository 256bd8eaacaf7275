//! Gives a fresh folder what all members of its job share: the includes, and the result of the set-up.

use std::fs;
use std::path::Path;

use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::Json;
use anagrammer_spec::kind::{SHIPPED_FOLDER, shipped_name};
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_unix::folders::remove_tree;

use super::capture::Capture;
use super::context::MemberContext;
use super::kept_folders::Base;
use super::restore::Spares;
use super::setup::{self, Installation};
use super::snapshot::{Hashes, Snapshot};

/// Less than both of these is copied about as quickly as a kept folder is checked.
const WORTH_KEEPING_BYTES: u64 = 4 << 20;
const WORTH_KEEPING_ENTRIES: usize = 64;

/// Some of a member's inputs.
#[derive(Default)]
pub struct Inputs {
    /// Those that the server has.
    pub entries: Vec<FileEntry>,
    /// Those that are named by URIs. A `file:` URI's files may be among the entries.
    pub locations: Vec<Location>,
}

impl Inputs {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.locations.is_empty()
    }

    /// Takes out the job's includes, and leaves the member's own inputs.
    pub fn take_includes(&mut self, member: MemberContext) -> Inputs {
        let (uris, paths): (Vec<_>, Vec<_>) = member.spec.includes.iter().cloned().partition(|name| is_uri(name));
        let uris = Vec::from_iter(uris.iter().filter_map(|uri| uri.parse::<Location>().ok()));
        let locations = Vec::from_iter(self.locations.extract_if(.., |location| uris.contains(location)));
        let is_in =
            |entry: &FileEntry, roots: &[String]| roots.iter().any(|root| Path::new(&entry.path).starts_with(root));
        let is_included = |entry: &mut FileEntry| !entry.path.starts_with(SHIPPED_FOLDER) && is_in(entry, &paths);
        let mut entries = Vec::from_iter(self.entries.extract_if(.., is_included));

        // What travels for a `file:` URI lies beside the folder, where the member's other inputs may need it too.
        let shipped = Vec::from_iter(locations.iter().filter_map(Location::path).map(shipped_name));
        entries.extend(self.entries.iter().filter(|entry| is_in(entry, &shipped)).cloned());
        if member.spec.kind.is_none() && self.locations.iter().all(|location| location.path().is_none()) {
            self.entries.retain(|entry| !is_in(entry, &shipped));
        }
        Inputs { entries, locations }
    }
}

impl Base {
    pub fn is_worth_keeping(&self) -> bool {
        self.installation.is_some()
            || self.snapshot.entries.len() >= WORTH_KEEPING_ENTRIES
            || self.snapshot.bytes() >= WORTH_KEEPING_BYTES
    }
}

/// Fills the empty `folder`, from a kept one if it can. If not, `fetch` must put the includes there.
pub fn stage(
    member: MemberContext,
    folder: &Path,
    includes: &Inputs,
    fetch: impl FnOnce() -> anyhow::Result<Hashes>,
    output: &mut [Capture; 2],
) -> anyhow::Result<Base> {
    let key = key(member, includes);
    if let Some(mut base) = member.kept_folders.take(&key, folder) {
        match restore(member, &mut base) {
            Ok(()) => return Ok(base),
            Err(error) => tracing::debug!(cause = format!("{error:#}"), "a kept folder is of no use"),
        }
        _ = remove_tree(folder);
        fs::create_dir(folder)?;
    }
    setup::check_no_failure(member)?;
    let mut snapshot = Snapshot::empty(folder);
    snapshot.add_inputs(fetch()?)?;
    let install = |setup| Installation::provide(member, setup, &mut snapshot, output);
    let installation = setup::of(member).map(install).transpose()?;
    let mut base = Base { key, snapshot, installation };
    if base.is_worth_keeping() {
        base.snapshot.settle()?;
    }
    Ok(base)
}

fn restore(member: MemberContext, base: &mut Base) -> anyhow::Result<()> {
    let twin = base.installation.as_ref().map(Installation::folder);
    base.snapshot.restore(Spares { twin, cache: member.cache })?;
    base.installation.as_mut().map_or(Ok(()), |installation| installation.check(member, &base.snapshot.root))
}

/// All that decides what is in the folder. What a URI gives is known to hold for one job only.
fn key(member: MemberContext, includes: &Inputs) -> String {
    let spec = member.spec;
    let occasion = (!includes.locations.is_empty()).then(|| member.occasion());
    let setup = setup::of(member).map(|setup| setup::given(member, setup));
    let given = (&includes.entries, &includes.locations, occasion, setup, spec.umask, spec.kind.is_some());
    blake3::hash(Json::of(&given).text().as_bytes()).to_string()
}
