//! Hands a member's output files to the server, reading each once.
//!
//! A large file goes as a stream, and small ones go in bundles. If all of those together are tiny, they travel with
//! the result, and so cost no request and no sync of their own.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::Path;

use anagrammer_proto::command::INLINE_BYTES;
use anagrammer_proto::files::FileEntry;
use anagrammer_transfer::bundle::{Bundle, LARGEST_CONTENT_BYTES};
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::map_in_parallel;
use anagrammer_transfer::tree::Tree;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::context::MemberContext;

/// What a member's result says of its files.
#[derive(Default)]
pub struct Returned {
    /// Sorted by path.
    pub files: Vec<FileEntry>,
    /// A bundle in Base64, of the contents that have not been sent.
    pub contents: Option<String>,
}

/// Sends the files. One for which `may_change` holds is left out if it changes or goes meanwhile.
pub fn send(
    member: MemberContext,
    files: &Tree,
    may_change: impl Fn(&Path) -> bool + Sync,
) -> anyhow::Result<Returned> {
    let unless_changed = |path: &Path, sent: anyhow::Result<FileEntry>| match sent {
        Err(_) if may_change(path) && !path.is_file() => Ok(None),
        Err(error) if may_change(path) && error.is::<Changed>() => Ok(None),
        sent => sent.map(Some),
    };
    let is_large =
        |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() > LARGEST_CONTENT_BYTES);
    let (large, small): (Vec<_>, Vec<_>) = files.iter().partition(|(_, path)| is_large(path));
    let streamed = map_in_parallel(&large, |(name, path)| {
        unless_changed(path, stream(member, name, path).with_context(|| format!("cannot send {name}")))
    })?;
    let mut returned = Returned { files: streamed.into_iter().flatten().collect(), contents: None };

    let mut bundle = Bundle::default();
    for (name, path) in small {
        let packed = pack(&mut bundle, name, path).with_context(|| format!("cannot read {name}"));
        returned.files.extend(unless_changed(path, packed)?);
        if bundle.is_full() {
            send_bundle(member, &std::mem::take(&mut bundle), name)?;
        }
    }
    if bundle.bytes.len() > INLINE_BYTES {
        let last = returned.files.iter().rfind(|file| file.blob.is_some());
        send_bundle(member, &bundle, last.map_or("", |file| &file.path))?;
    } else if !bundle.bytes.is_empty() {
        returned.contents = Some(BASE64_STANDARD.encode(bundle.bytes));
    }
    returned.files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(returned)
}

#[derive(Debug, thiserror::Error)]
#[error("it changed while it was sent")]
struct Changed;

/// Describes a small file, a folder or a link. A file's content goes into the bundle.
fn pack(bundle: &mut Bundle, name: &str, path: &Path) -> anyhow::Result<FileEntry> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_symlink() {
        let link = Some(os_text::encode(path.read_link()?));
        return Ok(FileEntry { path: name.into(), link, ..FileEntry::default() });
    }
    let content = metadata.is_file().then(|| fs::read(path)).transpose()?;
    if let Some(content) = &content {
        ensure!(content.len() as u64 <= LARGEST_CONTENT_BYTES, Changed);
        bundle.push(Some(content));
    }
    Ok(FileEntry::with_metadata(&metadata, name.into(), content.map(|content| blake3::hash(&content).to_string())))
}

/// `last` is the name of its last file.
fn send_bundle(member: MemberContext, bundle: &Bundle, last: &str) -> anyhow::Result<()> {
    let sent = member.server.request(member.stop, |rest| rest.request("PUT", &member.route("bundle"), &bundle.bytes));
    sent.map(drop).with_context(|| format!("cannot send {last}"))
}

/// The server hashes the file as it arrives.
fn stream(member: MemberContext, name: &str, path: &Path) -> anyhow::Result<FileEntry> {
    let sent = member.server.request(member.stop, |rest| {
        let file = File::open(path)?;
        let metadata: Metadata = file.metadata()?;
        // A file that shrinks must not look like a connection that broke.
        let mut content = (&file).chain(std::io::repeat(0)).take(metadata.len());
        let blob: String = rest.upload_stream(&member.route("blobs"), metadata.len(), &mut content)?;
        let is_whole = file.metadata()?.len() == metadata.len();
        Ok(is_whole.then(|| FileEntry::with_metadata(&metadata, name.into(), Some(blob))))
    })?;
    Ok(sent.ok_or(Changed)?)
}
