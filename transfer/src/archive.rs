//! Zip files. Unpacking writes only inside its folder, and only so much.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anagrammer_spec::location::inside;
use anagrammer_unix::os_text;
use anyhow::{Context, anyhow, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, System, ZipArchive, ZipWriter};

use crate::tree::Tree;

/// How much an archive may unpack to.
const MAX_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 200_000;
const MAX_LINK_BYTES: u64 = 64 << 10;

fn open(archive: &Path) -> anyhow::Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::new(File::open(archive)?)).context("it is damaged, or not a zip file")
}

/// Whether the file is a zip with an entry of this name.
pub fn has_entry(archive: &Path, name: &str) -> bool {
    open(archive).is_ok_and(|zip| zip.index_for_name(name).is_some())
}

/// Unpacks an archive of anyone's making. One with a link, or with a path that leads out, is refused.
pub fn unpack(archive: &Path, folder: &Path) -> anyhow::Result<()> {
    let mut zip = open(archive)?;
    ensure!(zip.len() <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} entries");
    let sizes = (0..zip.len()).map(|at| zip.by_index_raw(at).map(|entry| u128::from(entry.size())));
    let size = sizes.sum::<Result<u128, _>>().context("it is damaged")?;
    ensure!(size <= MAX_BYTES.into(), "it unpacks to {} MiB, and the limit is {} MiB", size >> 20, MAX_BYTES >> 20);
    fs::create_dir_all(folder)?;
    for at in 0..zip.len() {
        let mut entry = zip.by_index(at)?;
        // Many programs write UTF-8 without saying so, those on Unix any bytes, and some on Windows backslashes.
        let is_raw = entry.system() == System::Unix || str::from_utf8(entry.name_raw()).is_ok();
        let name = if is_raw { os_text::encode_bytes(entry.name_raw()) } else { entry.name()?.into() };
        let name = name.replace('\\', "/");
        let below = inside(&name).map_err(|_| anyhow!("its entry {name} leads outside its folder"))?;
        let target = folder.join(os_text::path(&below));
        ensure!(!entry.is_symlink(), "its entry {name} is a link, which could lead outside its folder");
        if name.ends_with('/') {
            fs::create_dir_all(target)?;
            continue;
        }
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        let mode = entry.unix_mode().unwrap_or(0o644) & 0o777 | 0o600;
        let size = entry.size();
        let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(&target)?;
        let copied = io::copy(&mut (&mut entry).take(size + 1), &mut file);
        let copied = copied.with_context(|| format!("cannot extract its entry {name}"))?;
        ensure!(copied == size, "its entry {name} is not of the size that it states");
    }
    Ok(())
}

/// Writes a zip. The same files always give the same bytes. A link is stored as a link.
pub fn pack(files: &Tree, archive: &Path) -> anyhow::Result<()> {
    write(files.iter().filter(|(name, _)| !name.is_empty()), archive, CompressionMethod::Deflated)
}

/// Packs a folder for [`unpack_exactly`], on another host of ours.
pub fn pack_exactly(files: &Tree, archive: &Path) -> anyhow::Result<()> {
    write(files.iter(), archive, CompressionMethod::Stored)
}

fn write<'a>(
    files: impl Iterator<Item = (&'a String, &'a PathBuf)>,
    archive: &Path,
    method: CompressionMethod,
) -> anyhow::Result<()> {
    let mut zip = ZipWriter::new(BufWriter::new(File::create(archive)?));
    for (name, path) in files {
        let metadata = path.symlink_metadata()?;
        let options = SimpleFileOptions::default().compression_method(method).large_file(metadata.len() >= 1 << 31);
        let options = options.unix_permissions(metadata.permissions().mode());
        if metadata.is_symlink() {
            zip.add_symlink(name, os_text::encode(path.read_link()?), options)?;
        } else if metadata.is_dir() {
            zip.add_directory(format!("{}/", if name.is_empty() { "." } else { name }), options)?;
        } else {
            zip.start_file_with_options(options.name(os_text::decode(name).as_encoded_bytes()))?;
            io::copy(&mut File::open(path)?, &mut zip)?;
        }
    }
    Ok(zip.finish()?.flush()?)
}

/// Gives back what [`pack_exactly`] was given, with its modes and links.
///
/// In `folder` each entry has only a number for a name, so none can lead out of it.
pub fn unpack_exactly(archive: &Path, folder: &Path) -> anyhow::Result<Tree> {
    let mut zip = open(archive)?;
    let mut files = Tree::new();
    fs::create_dir_all(folder)?;
    for at in 0..zip.len() {
        let mut entry = zip.by_index(at)?;
        let target = folder.join(at.to_string());
        let mut name = os_text::encode_bytes(entry.name_raw());
        if entry.is_symlink() || name.ends_with('/') {
            // Only files' names are stored as bytes.
            name = String::from_utf8_lossy(entry.name_raw()).into();
        }
        if entry.is_symlink() {
            symlink(os_text::path(&io::read_to_string((&mut entry).take(MAX_LINK_BYTES))?), &target)?;
        } else {
            if name.ends_with('/') {
                fs::create_dir(&target)?;
            } else {
                io::copy(&mut entry, &mut File::create(&target)?)?;
            }
            fs::set_permissions(&target, Permissions::from_mode(entry.unix_mode().unwrap_or(0o644) & 0o777 | 0o400))?;
        }
        files.insert(inside(&name).map_err(anyhow::Error::msg)?, target);
    }
    Ok(files)
}

/// Writes the entries of `new`, and those of `old` that it lacks.
pub fn merge(new: &Path, old: &Path, archive: &Path) -> anyhow::Result<()> {
    let mut zip = ZipWriter::new(BufWriter::new(File::create(archive)?));
    let mut names = HashSet::new();
    for source in [new, old] {
        let mut source = open(source)?;
        for at in 0..source.len() {
            let entry = source.by_index_raw(at)?;
            if names.insert(entry.name_raw().to_vec()) {
                zip.raw_copy_file(entry)?;
            }
        }
    }
    Ok(zip.finish()?.flush()?)
}
