//! Finds the files that a job names.

use std::path::PathBuf;

use anagrammer_spec::location::{Location, is_uri};
use anagrammer_unix::os_text;

/// Where a job's path or URI is on this machine, unless it is on the web. `cwd` is the job's.
pub fn local_path(cwd: Option<&str>, name: &str) -> Option<PathBuf> {
    if is_uri(name) {
        return name.parse::<Location>().ok()?.path().map(PathBuf::from);
    }
    Some(os_text::path(cwd.unwrap_or(".")).join(os_text::decode(name)))
}
