//! Moves a call's large values to and from the server's content store. On the server's own machine nothing is copied.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anagrammer_http::rest::{Error, Rest};
use anagrammer_spec::access::BLOBS_FOLDER;
use tempfile::TempPath;

use crate::files::copy_checked;

const DRAFT_PREFIX: &str = ".value-";
/// Nobody who cannot read the folder can guess so long a name.
const DRAFT_LETTERS: usize = 24;

/// Gives the file a second name in the content store's folder, until the server takes it over or this is dropped.
pub fn draft_in(state: &Path, file: &Path) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX).rand_bytes(DRAFT_LETTERS);
    Ok(builder.make_in(state.join(BLOBS_FOLDER), |draft| fs::hard_link(file, draft))?.into_temp_path())
}

/// Whether [`draft_in`] may have given this name.
pub fn is_draft_name(name: &str) -> bool {
    name.strip_prefix(DRAFT_PREFIX).is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// Has the server take the file over, and says whether that could be done. `route` is that of the value, and `state` is
/// the server's state folder if that is on this machine.
pub fn hand_over(rest: &Rest, route: &str, file: &Path, state: Option<&Path>) -> Result<bool, Error> {
    let Some(draft) = state.and_then(|state| draft_in(state, file).ok()) else { return Ok(false) };
    rest.send("POST", route, &draft.file_name().map(|name| name.to_string_lossy()))
}

/// The value's file in the server's state folder, if it has one there.
pub fn in_state(state: Option<&Path>, blob: &str) -> Option<PathBuf> {
    Some(state?.join(BLOBS_FOLDER).join(blob)).filter(|file| file.is_file())
}

/// Writes the value to `target`, and checks it on the way.
pub fn download(rest: &Rest, route: &str, blob: &str, target: &Path) -> Result<(), Error> {
    let mut content = rest.request("GET", route, ())?;
    copy_checked(&mut content, blob, &mut File::create(target)?).map_err(|error| rest.while_receiving(error))
}
