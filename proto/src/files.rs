//! Files that travel with a job. Each is known by the hash of its content.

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
}

/// Whether the text has the form of a BLAKE3 hash in hex.
pub fn is_blob_name(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
