//! The paths that one member asks for.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::inputs::Input;
use anagrammer_spec::kind::shipped_name;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::pattern::{Pattern, plain};
use anagrammer_transfer::tree::folders_above;

use crate::store::Paths;

/// What a member's `in` and includes name, in the terms of the store's tables.
#[derive(Default)]
pub struct Wanted {
    /// Files and folders. The empty name is the whole folder.
    pub names: BTreeSet<String>,
    pub patterns: Vec<Pattern>,
}

impl Wanted {
    /// A `file:` URI counts only for a job whose files `are_shipped`. Any other URI is for the host to fetch.
    pub fn new(inputs: Vec<Input>, are_shipped: bool) -> Wanted {
        let mut wanted = Wanted::default();
        for input in inputs {
            match input {
                Input::Matching(pattern) => wanted.patterns.push(pattern),
                Input::Named(uri) if is_uri(&uri) => {
                    let location = uri.parse::<Location>().ok().filter(|_| are_shipped);
                    wanted.names.extend(location.as_ref().and_then(Location::path).map(shipped_name));
                }
                Input::Named(path) => _ = wanted.names.insert(plain(&path)),
            }
        }
        wanted
    }

    /// Ranges that have all that it includes, and perhaps more.
    pub fn ranges(&self) -> impl Iterator<Item = Paths> {
        let of_patterns = self.patterns.iter().map(|pattern| Paths::starting_with(&pattern.prefix()));
        self.names.iter().flat_map(|name| Paths::under(name)).chain(of_patterns)
    }

    /// Whether the entry is named or matched, or a folder above it is. Its path may be a name alone.
    pub fn includes(&self, entry: &FileEntry, is_name_only: bool) -> bool {
        let path = entry.path.as_str();
        let marked = if is_name_only { Cow::Borrowed(path) } else { entry.marked_path() };
        ["", path].into_iter().chain(folders_above(path)).any(|name| self.names.contains(name))
            || self.patterns.iter().any(|pattern| pattern.matched(&marked).is_some())
    }
}
