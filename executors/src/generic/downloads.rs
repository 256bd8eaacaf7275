//! Gets the contents of a member's inputs: from the host's cache, or else from the server, small ones in bundles.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anagrammer_proto::files::{BlobRequest, FileEntry};
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::kind::SHIPPED_FOLDER;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::bundle::{self, LARGEST_CONTENT_BYTES};
use anagrammer_transfer::files::copy_checked;
use anagrammer_transfer::stamp::Stamp;
use anagrammer_unix::os_text;
use anyhow::Context;

use super::context::MemberContext;
use super::snapshot::{Entry, Snapshot};

/// From this many on, small files come again in bundles more quickly than they go into the cache.
const MOST_SMALL_FILES_CACHED: usize = 256;

/// A content, and where it is to go.
pub struct Download<'a> {
    /// The file's name in the job.
    pub name: &'a str,
    pub blob: &'a str,
    pub target: &'a Path,
}

/// The server, as the source of one member's inputs.
#[derive(Clone, Copy)]
pub struct Downloads<'a> {
    pub member: MemberContext<'a>,
    /// From the list of the member's inputs.
    pub tickets: &'a BTreeMap<String, String>,
}

impl Downloads<'_> {
    /// Writes the files into a fresh folder. A large one that only this member names is left to [`keep_own_inputs`].
    pub fn fill(self, downloads: Vec<Download>) -> anyhow::Result<()> {
        let MemberContext { cache, stop, .. } = self.member;
        let mut missing = Vec::new();
        for download in downloads {
            if !cache.copy_out(download.blob, download.target).with_context(|| download.failure())? {
                missing.push(download);
            }
        }
        self.each(&missing, |download, content| {
            let Download { blob, target, .. } = *download;
            let write = |target: &Path| match content {
                Some(content) => Ok(fs::write(target, content)?),
                None => self.stream(blob, |mut content| copy_checked(&mut content, blob, &mut File::create(target)?)),
            };
            let is_cached = match content {
                Some(_) => missing.len() < MOST_SMALL_FILES_CACHED,
                None => !is_own(self.member, download.name),
            };
            if is_cached { cache.copy(blob, target, &|| stop.is_asked(), write) } else { write(target) }
        })
    }

    /// Gives each download to `take`, with its content if that is small. Any other is for [`Self::stream`].
    pub fn each(
        self,
        downloads: &[Download],
        take: impl Fn(&Download, Option<&[u8]>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let member = self.member;
        let request = |asked: &[Download]| {
            let wanted = Vec::from_iter(asked.iter().map(|download| self.request_for(download.blob)));
            let bundle =
                member.server.request(member.stop, |rest| rest.ask_for_bytes(&member.route("bundle"), &wanted));
            bundle.context("cannot fetch the inputs")
        };
        let take =
            |download: &Download, content: Option<&[u8]>| take(download, content).with_context(|| download.failure());
        bundle::fetch_each(downloads, |download| download.blob, request, take)
    }

    /// Gives the content with this hash to `save`, and again from its start if the connection breaks.
    pub fn stream(self, blob: &str, save: impl Fn(&mut dyn Read) -> io::Result<()>) -> anyhow::Result<()> {
        let query = self.tickets.get(blob).map_or(String::new(), |ticket| format!("?ticket={ticket}"));
        self.member.server.request(self.member.stop, |rest| {
            let mut content = rest.request("GET", &self.member.route(&format!("blobs/{blob}{query}")), ())?;
            save(&mut content).map_err(|error| rest.while_receiving(error))
        })
    }

    fn request_for(self, blob: &str) -> BlobRequest {
        BlobRequest { blob: blob.into(), ticket: self.tickets.get(blob).cloned() }
    }
}

/// Whether no other member of the job is likely to want this input of a command.
fn is_own(member: MemberContext, name: &str) -> bool {
    let spec = member.spec;
    let shared = if spec.has_items { &spec.inputs } else { &spec.includes };
    let placeholders = Placeholders::of(spec);
    let covers =
        |input: &String| !placeholders.are_in(input) && (is_pattern(input) || Path::new(name).starts_with(input));
    spec.kind.is_none() && spec.setup.is_none() && !name.starts_with(SHIPPED_FOLDER) && !shared.iter().any(covers)
}

/// Moves into the cache the member's own large inputs that it has left as they were. Unlike a copy, that costs nothing.
pub fn keep_own_inputs(member: MemberContext, given: &Snapshot) {
    for (name, entry) in &given.entries {
        if let Entry::File(file) = entry
            && file.stamp.bytes > LARGEST_CONTENT_BYTES
            && is_own(member, name)
        {
            let path = given.root.join(os_text::path(name));
            // A folder above it may have become a link to the host's own files. Its inode tells.
            if path.symlink_metadata().is_ok_and(|now| Stamp::of(&now) == file.stamp) {
                member.cache.adopt(&file.hash, &path);
            }
        }
    }
}

impl<'a> Download<'a> {
    /// `None` for a folder or a link.
    pub fn of(entry: &'a FileEntry, target: &'a Path) -> Option<Download<'a>> {
        Some(Download { name: &entry.path, blob: entry.blob.as_ref()?, target })
    }

    fn failure(&self) -> String {
        format!("cannot fetch {}", self.name.trim_start_matches(SHIPPED_FOLDER))
    }
}
