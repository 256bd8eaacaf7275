//! Zip files. Unpacking writes only inside its folder, and only so much.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anagrammer_proto::files::inside;
use anyhow::{Context, anyhow, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::tree::Tree;

/// How much an archive may unpack to, unless it is one of our own making.
pub const MAX_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 200_000;

fn open(archive: &Path) -> anyhow::Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::new(File::open(archive)?)).context("it is damaged, or not a zip file")
}

pub fn has_entry(archive: &Path, name: &str) -> bool {
    open(archive).is_ok_and(|zip| zip.index_for_name(name).is_some())
}

pub fn unpack(archive: &Path, folder: &Path, max_bytes: u64) -> anyhow::Result<()> {
    let mut zip = open(archive)?;
    ensure!(zip.len() <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} entries");
    let sizes = (0..zip.len()).map(|at| zip.by_index_raw(at).map(|entry| u128::from(entry.size())));
    let size = sizes.sum::<Result<u128, _>>().context("it is damaged")?;
    ensure!(size <= max_bytes.into(), "it unpacks to {} MiB, and the limit is {} MiB", size >> 20, max_bytes >> 20);
    fs::create_dir_all(folder)?;
    for at in 0..zip.len() {
        let mut entry = zip.by_index(at)?;
        // Many programs write UTF-8 without saying so, and some on Windows write backslashes.
        let name =
            str::from_utf8(entry.name_raw()).map_or_else(|_| entry.name().map(String::from), |raw| Ok(raw.into()))?;
        let name = name.replace('\\', "/");
        let target = folder.join(inside(&name).map_err(|_| anyhow!("its entry {name} leads outside its folder"))?);
        ensure!(!entry.is_symlink(), "its entry {name} is a link, which could lead outside its folder");
        if name.ends_with('/') {
            fs::create_dir_all(target)?;
            continue;
        }
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        let (mode, size) = (0o644 | entry.unix_mode().unwrap_or(0) & 0o111, entry.size());
        let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(&target)?;
        let copied = io::copy(&mut (&mut entry).take(size + 1), &mut file);
        ensure!(
            copied.with_context(|| format!("its entry {name} is damaged"))? == size,
            "its entry {name} is not of the size that it states"
        );
    }
    Ok(())
}

/// The same files always give the same bytes.
pub fn pack(files: &Tree, archive: &Path, compress: bool) -> anyhow::Result<()> {
    let method = if compress { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let mut zip = ZipWriter::new(BufWriter::new(File::create(archive)?));
    for (name, path) in files {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let options = SimpleFileOptions::default().compression_method(method).large_file(metadata.len() >= 1 << 31);
        zip.start_file(name, options.unix_permissions(metadata.permissions().mode()))?;
        io::copy(&mut file, &mut zip)?;
    }
    Ok(zip.finish()?.flush()?)
}

/// Writes the entries of `new`, and those of `old` that it lacks.
pub fn merge(new: &Path, old: &Path, archive: &Path) -> anyhow::Result<()> {
    let (mut zip, mut names) = (ZipWriter::new(BufWriter::new(File::create(archive)?)), HashSet::new());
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
