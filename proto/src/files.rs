//! Files that travel with a job. Each is known by the hash of its content.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file, a folder or a symbolic link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEntry {
    /// Relative to the job's folder.
    pub path: String,
    /// The BLAKE3 hash of the content, in hex. A folder or a link has none.
    pub blob: Option<String>,
    /// Whether the file can be run.
    #[serde(default)]
    pub executable: bool,
    /// The permission bits, where they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// What a symbolic link points to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// For an output: the hash of the file that the member was given under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<String>,
}

impl FileEntry {
    /// Whether it is neither a file nor a link.
    pub fn is_folder(&self) -> bool {
        self.blob.is_none() && self.link.is_none()
    }

    /// Its path, with a final slash if it is a folder, as patterns expect it.
    pub fn marked_path(&self) -> Cow<'_, str> {
        if self.is_folder() { format!("{}/", self.path).into() } else { self.path.as_str().into() }
    }
}

/// What the server tells an executor of a member's inputs.
#[derive(Default, Serialize, Deserialize)]
pub struct InputList {
    /// What must be put into the member's folder.
    pub entries: Vec<FileEntry>,
    /// By hash: what gives access to those contents that are not among the job's own files.
    pub tickets: BTreeMap<String, String>,
    /// For a job that runs in place: the paths of all its inputs, also of those that are there already.
    pub names: Vec<String>,
    /// For such a job: the entries that earlier steps of its workflow were told to write, and that need no backup.
    pub replacing: BTreeSet<String>,
}

/// A content that an executor asks for.
#[derive(Serialize, Deserialize)]
pub struct BlobRequest {
    /// Its hash.
    pub blob: String,
    /// From [`InputList::tickets`].
    pub ticket: Option<String>,
}

/// Whether the text has the form of a BLAKE3 hash in hex.
pub fn is_blob_name(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
