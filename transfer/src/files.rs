//! A job's files on this machine's disk: describing them, checking them against their hashes, and writing them.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::location::inside;
use anagrammer_unix::os_text;
use rustix::fs::{Advice, fadvise};

use crate::backup::{self, Backup};

const CHUNK_BYTES: u64 = 256 << 10;
/// How much is written before the disk is told to take it.
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// What a [`FileEntry`] has to do with a file system.
pub trait OnDisk {
    /// The file or folder at `source`, or that it links to. `path` is text as [`os_text::encode`] makes it.
    fn describe(source: &Path, path: String) -> io::Result<FileEntry>;

    /// The same, for one whose hash is known.
    fn with_metadata(metadata: &Metadata, path: String, blob: Option<String>) -> FileEntry;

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
        Ok(FileEntry::with_metadata(&metadata, path, blob))
    }

    fn with_metadata(metadata: &Metadata, path: String, blob: Option<String>) -> FileEntry {
        let mode = metadata.permissions().mode() & 0o777;
        let executable = blob.is_some() && mode & 0o100 != 0;
        FileEntry { path, blob, executable, mode: Some(mode), ..FileEntry::default() }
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
    let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    copy_checked(content, blob, &mut WriteBack::new(draft.as_file()))?;
    draft.as_file().sync_data()?;
    draft.persist(target)?;
    Ok(())
}

/// Writes a small file so that nobody sees a part of it. It is not synced.
pub fn write_whole(content: &[u8], target: &Path, permissions: fs::Permissions) -> io::Result<()> {
    let folder = target.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    draft.write_all(content)?;
    Ok(draft.persist(target).map(drop)?)
}

/// Puts what an earlier job has returned at `target`, in the user's folder, unless it is there. `write` writes a content.
///
/// What is in the way is kept as a backup, unless it `is_expendable`.
pub fn bring<E: From<io::Error>>(
    entry: &FileEntry,
    target: &Path,
    is_expendable: bool,
    write: impl FnOnce(&str) -> Result<(), E>,
) -> Result<Option<Backup>, E> {
    // Other members may want the same file. A file system without locks risks only a spare backup.
    let folder = File::open(target.parent().unwrap_or(Path::new(".")))?;
    _ = folder.lock();
    if entry.is_at(target) {
        return Ok(None);
    }
    let is_in_the_way = target.symlink_metadata().is_ok();
    let backup = (is_in_the_way && !is_expendable).then(|| backup::keep(target)).transpose()?;
    if let Some(link) = &entry.link {
        _ = fs::remove_file(target);
        symlink(os_text::path(link), target)?;
    } else if let Some(blob) = &entry.blob {
        write(blob)?;
    }
    Ok(backup)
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
    if copy_hashing(content, file)? != blob {
        return Err(wrong_hash(blob));
    }
    Ok(())
}

/// The error for a content that is not the one that was named.
pub fn wrong_hash(blob: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the content does not have the hash {blob}"))
}

/// Copies all of the content, and gives its hash.
pub fn copy_hashing(content: &mut impl Read, file: &mut impl Write) -> io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    let mut chunk = Vec::new();
    while content.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        hasher.update(&chunk);
        file.write_all(&chunk)?;
        chunk.clear();
    }
    Ok(hasher.finalize().to_string())
}

/// Writes a file from its start, and has the disk take it meanwhile, so that little is left for the sync at its end.
pub struct WriteBack<'a> {
    file: &'a File,
    written: u64,
    handed_over: u64,
}

impl<'a> WriteBack<'a> {
    /// Nothing has been written yet.
    pub fn new(file: &'a File) -> WriteBack<'a> {
        WriteBack { file, written: 0, handed_over: 0 }
    }
}

impl Write for WriteBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.written += length as u64;
        let waiting = self.written - self.handed_over;
        if waiting >= WRITE_BACK_BYTES {
            // On pages that are dirty, this starts the writing and leaves them in memory.
            _ = fadvise(self.file, self.handed_over, waiting.try_into().ok(), Advice::DontNeed);
            self.handed_over = self.written;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
