//! Files that travel with a job. Each is known by the hash of its content.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEntry {
    /// Relative to the job's folder.
    pub path: String,
    /// The BLAKE3 hash of the content, in hex. An empty folder has none.
    pub blob: Option<String>,
    #[serde(default)]
    pub executable: bool,
    /// The permission bits, where they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// What a symbolic link points to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

impl FileEntry {
    pub fn describe(source: &Path, path: String) -> io::Result<FileEntry> {
        let metadata = source.metadata()?;
        let blob = metadata.is_file().then(|| hash_of(source)).transpose()?;
        Ok(FileEntry {
            path,
            executable: blob.is_some() && metadata.permissions().mode() & 0o100 != 0,
            blob,
            ..FileEntry::default()
        })
    }

    /// Where the entry goes under `folder`, with the folders above it made.
    pub fn prepare(&self, folder: &Path) -> io::Result<PathBuf> {
        let target = folder.join(inside(&self.path).map_err(io::Error::other)?);
        fs::create_dir_all(if self.blob.is_some() { target.parent().unwrap_or(folder) } else { &target })?;
        Ok(target)
    }

    pub fn permissions(&self) -> fs::Permissions {
        fs::Permissions::from_mode(if self.executable { 0o755 } else { 0o644 })
    }
}

/// The path without `.` parts, provided that it cannot lead out of a folder.
pub fn inside(path: &str) -> Result<String, String> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => Ok(name.to_string_lossy()),
        _ => Err(format!("\"{path}\" is not a relative path inside the job's folder")),
    });
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join("/"))
}

pub fn hash_of(file: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(file)?)?.finalize().to_string())
}

pub fn is_blob_name(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Writes the file whole or not at all, and only if the content has the hash that it should.
pub fn receive(content: &mut impl Read, blob: &str, target: &Path, permissions: fs::Permissions) -> io::Result<()> {
    let folder = target.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    copy_checked(content, blob, draft.as_file_mut())?;
    draft.as_file().sync_data()?;
    draft.persist(target)?;
    Ok(())
}

/// Writes a file that only its owner can read, whole or not at all.
pub fn write_private(target: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(target).map(drop)?)
}

/// For a file that need not outlast a crash. After an error its content is of no use.
pub fn copy_checked(content: &mut impl Read, blob: &str, file: &mut File) -> io::Result<()> {
    let (mut hasher, mut chunk) = (blake3::Hasher::new(), Vec::new());
    while content.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        hasher.update(&chunk);
        file.write_all(&chunk)?;
        chunk.clear();
    }
    match hasher.finalize().to_hex().as_str() == blob {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidData, format!("the content does not have the hash {blob}"))),
    }
}
