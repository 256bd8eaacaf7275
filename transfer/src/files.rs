//! A job's files on this machine's disk: describing them, checking them against their hashes, and writing them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::location::inside;
use anagrammer_unix::os_text;

const CHUNK_BYTES: u64 = 256 << 10;

/// What a [`FileEntry`] has to do with a file system.
pub trait OnDisk {
    /// The file or folder at `source`, or that it links to. `path` is text as [`os_text::encode`] makes it.
    fn describe(source: &Path, path: String) -> io::Result<FileEntry>;

    /// Whether `place` has this content, whatever its mode.
    fn is_at(&self, place: &Path) -> bool;

    /// Where the entry is under `folder`.
    fn place_in(&self, folder: &Path) -> io::Result<PathBuf>;

    /// Where the entry goes under `folder`, with the folders above it made. A folder is made too.
    fn prepare(&self, folder: &Path) -> io::Result<PathBuf>;

    /// The mode to give it. Its owner can always read a file, and fill a folder.
    fn permissions(&self) -> fs::Permissions;
}

impl OnDisk for FileEntry {
    fn describe(source: &Path, path: String) -> io::Result<FileEntry> {
        let metadata = source.metadata()?;
        let blob = metadata.is_file().then(|| hash_of(source)).transpose()?;
        let mode = metadata.permissions().mode() & 0o777;
        let executable = blob.is_some() && mode & 0o100 != 0;
        Ok(FileEntry { path, blob, executable, mode: Some(mode), ..FileEntry::default() })
    }

    fn is_at(&self, place: &Path) -> bool {
        match (&self.blob, &self.link) {
            (Some(blob), _) => has_content(place, blob),
            (None, Some(link)) => place.read_link().is_ok_and(|there| there.as_os_str() == os_text::decode(link)),
            (None, None) => place.is_dir(),
        }
    }

    fn place_in(&self, folder: &Path) -> io::Result<PathBuf> {
        Ok(folder.join(os_text::path(&inside(&self.path).map_err(io::Error::other)?)))
    }

    fn prepare(&self, folder: &Path) -> io::Result<PathBuf> {
        let target = self.place_in(folder)?;
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        if self.is_folder() {
            fs::DirBuilder::new().recursive(true).mode(self.permissions().mode()).create(&target)?;
        }
        Ok(target)
    }

    fn permissions(&self) -> fs::Permissions {
        fs::Permissions::from_mode(match self.mode {
            mode if self.is_folder() => mode.unwrap_or(0o777) & 0o777 | 0o700,
            Some(mode) => mode & 0o777 | 0o400,
            None if self.executable => 0o755,
            None => 0o644,
        })
    }
}

/// The mode for a file that replaces one of mode `former`. Nobody gains the right to read or write it.
pub fn mode_in_place_of(former: u32, mode: u32) -> u32 {
    let readers = former & 0o044;
    mode & (0o700 | former & 0o077 | readers >> 2)
}

/// Whether `file` is a regular file with this hash.
pub fn has_content(file: &Path, blob: &str) -> bool {
    file.is_file() && hash_of(file).is_ok_and(|hash| hash == blob)
}

/// The BLAKE3 hash of a file's content, in hex: its name as a blob.
pub fn hash_of(file: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(file)?)?.finalize().to_string())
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
pub fn write_private(target: &Path, mut content: &[u8]) -> io::Result<()> {
    copy_private(&mut content, target)
}

/// The same, from a stream.
pub fn copy_private(content: &mut impl Read, target: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(Path::new(".")))?;
    io::copy(content, &mut draft)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(target).map(drop)?)
}

/// Like [`receive`], for a file that need not outlast a crash. After an error its content is of no use.
pub fn copy_checked(content: &mut impl Read, blob: &str, file: &mut impl Write) -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    let mut chunk = Vec::new();
    while content.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        hasher.update(&chunk);
        file.write_all(&chunk)?;
        chunk.clear();
    }
    if hasher.finalize().to_hex().as_str() != blob {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("the content does not have the hash {blob}")));
    }
    Ok(())
}

#[test]
fn a_replacement_is_open_to_no_more_users() {
    for former in 0..=0o777 {
        for mode in 0..=0o777 {
            let replaced = mode_in_place_of(former, mode);
            assert_eq!(replaced & 0o066 & !former, 0);
            assert_eq!(replaced & 0o700, mode & 0o700);
        }
    }
    assert_eq!(mode_in_place_of(0o640, 0o755), 0o750);
}
