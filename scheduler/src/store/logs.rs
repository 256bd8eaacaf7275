//! An attempt's stdout, stderr and value, as files in its member's folder.
//!
//! | File | Holds |
//! |---|---|
//! | `STARTED.CHANNEL` | The log. One that is over its limit has its head, a line about the gap, and its tail. |
//! | `STARTED.CHANNEL.tail/POSITION` | Until the log is whole: the latest bytes past its head, in segments |
//! | `NUMBER.attempt` | A [`Claim`], by which an attempt's log is found while it runs or after it was lost |

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::{AttemptOutcome, gap_line};
use anagrammer_proto::command::{Channel, Output};
use anagrammer_proto::job::Member;
use anagrammer_proto::time::Time;
use anagrammer_spec::access::log_file;
use serde::{Deserialize, Serialize};

use super::{StateFolder, StoredAttempt};

/// The tail is dropped a segment at a time. It has about this many.
const SEGMENTS: u64 = 4;
/// How much stays of a log that did not fit on the disk.
const ABANDONED_BYTES: u64 = 64 << 10;
const MIN_SEGMENT_BYTES: u64 = 1 << 20;

/// What names an attempt's logs, before its result does.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Claim {
    /// When the attempt began, by its executor's clock.
    pub started: Time,
    /// The length of a full head.
    pub half: u64,
}

/// A run of bytes that the member wrote and the server has.
#[derive(Clone)]
pub struct Extent {
    /// How many bytes the member had written before these.
    pub start: u64,
    /// How many it had written after them.
    pub end: u64,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Inline(Vec<u8>),
    File { path: PathBuf, offset: u64 },
}

impl Extent {
    fn in_file(path: &Path, offset: u64, start: u64, end: u64) -> Extent {
        Extent { start, end, source: Source::File { path: path.into(), offset } }
    }

    /// Bytes from a position within the extent, and no more than `most`.
    pub fn read(&self, position: u64, most: usize) -> io::Result<Vec<u8>> {
        let skipped = position - self.start;
        let length = (self.end - position).min(most as u64) as usize;
        match &self.source {
            Source::Inline(bytes) => Ok(bytes[skipped as usize..][..length].to_vec()),
            Source::File { path, offset } => {
                let mut bytes = vec![0; length];
                File::open(path)?.read_exact_at(&mut bytes, offset + skipped).map(|()| bytes)
            }
        }
    }
}

/// The logs of one member.
pub struct Logs<'a> {
    /// The server's state folder.
    pub folder: &'a StateFolder,
    /// Whose logs they are.
    pub member: Member,
}

impl Logs<'_> {
    fn claim_file(&self, attempt: usize) -> PathBuf {
        self.folder.logs(self.member).join(format!("{attempt}.attempt"))
    }

    fn tail_folder(&self, started: Time, channel: Channel) -> PathBuf {
        self.folder.log(self.member, started, channel).with_added_extension("tail")
    }

    /// Says whose the logs are. Attempts count from 1.
    pub fn claim(&self, attempt: usize, claim: Claim) -> io::Result<()> {
        let folder = self.folder.logs(self.member);
        fs::create_dir_all(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(&claim)?)?;
        Ok(draft.persist(self.claim_file(attempt)).map(drop)?)
    }

    /// False if the bytes before `offset` are not there. The `last` bytes make the log whole.
    pub fn write(&self, started: Time, channel: Channel, offset: u64, bytes: &[u8], last: bool) -> io::Result<bool> {
        fs::create_dir_all(self.folder.logs(self.member))?;
        let path = self.folder.log(self.member, started, channel);
        let file = open_to_write(&path)?;
        if file.metadata()?.len() < offset {
            return Ok(false);
        }
        file.write_all_at(bytes, offset)?;
        if last {
            // All segments go at once, or a reader could take the missing ones for a gap.
            let removed = path.with_added_extension("gone");
            if fs::rename(self.tail_folder(started, channel), &removed).is_ok() {
                _ = fs::remove_dir_all(removed);
            }
        }
        Ok(true)
    }

    /// Makes a log survive a power loss.
    pub fn sync(&self, started: Time, channel: Channel) -> io::Result<()> {
        let path = self.folder.log(self.member, started, channel);
        File::open(&path)?.sync_data()?;
        self.folder.sync_name(&path)
    }

    /// Frees the space of a log that will never be whole, but for its first bytes.
    pub fn abandon(&self, started: Time, channel: Channel) -> io::Result<()> {
        if_found(fs::remove_dir_all(self.tail_folder(started, channel)))?;
        let file = if_found(File::options().write(true).open(self.folder.log(self.member, started, channel)))?;
        file.map_or(Ok(()), |file| file.set_len(file.metadata()?.len().min(ABANDONED_BYTES)))
    }

    /// Adds to the tail of a log that is not yet whole, and drops what has fallen out of it.
    pub fn write_tail(&self, claim: Claim, channel: Channel, position: u64, bytes: &[u8]) -> io::Result<()> {
        let folder = self.tail_folder(claim.started, channel);
        fs::create_dir_all(&folder)?;
        let segments = segments(&folder)?;
        let full = (claim.half / SEGMENTS).max(MIN_SEGMENT_BYTES);
        let start = match segments.last() {
            Some(newest) if position < newest.start => return Ok(()),
            Some(newest) if position < newest.end => newest.start,
            Some(newest) if position == newest.end && newest.end - newest.start < full => newest.start,
            _ => position,
        };
        open_to_write(&folder.join(start.to_string()))?.write_all_at(bytes, position - start)?;
        let oldest_kept = position.saturating_add(bytes.len() as u64).saturating_sub(claim.half);
        for segment in segments.iter().filter(|segment| segment.start != start && segment.end <= oldest_kept) {
            if_found(fs::remove_file(folder.join(segment.start.to_string())))?;
        }
        Ok(())
    }

    /// What there is of an attempt's log, in order. `stored` is the attempt if it is over.
    pub fn extents(&self, attempt: usize, stored: Option<&StoredAttempt>, channel: Channel) -> io::Result<Vec<Extent>> {
        let Some(stored) = stored.filter(|stored| !may_lack_log(stored, channel)) else {
            let claim = self.read_claim(attempt)?.filter(|_| channel != Channel::Value);
            return claim.map_or(Ok(Vec::new()), |claim| self.streamed(claim, channel));
        };
        let output = stored.result.output(channel);
        if let Some(bytes) = output.inline() {
            return Ok(vec![Extent { start: 0, end: bytes.len() as u64, source: Source::Inline(bytes) }]);
        }
        let path = self.folder.log(self.member, stored.result.started, channel);
        let kept = output.bytes.saturating_sub(output.dropped);
        let gap = if output.dropped > 0 { gap_line(output.dropped).len() as u64 } else { 0 };
        if path.metadata()?.len() < kept + gap {
            return Err(io::Error::other("its file has been cut short"));
        }
        let head = if output.dropped > 0 { kept / 2 } else { kept };
        Ok(vec![
            Extent::in_file(&path, 0, 0, head),
            Extent::in_file(&path, head + gap, head + output.dropped, output.bytes),
        ])
    }

    /// Names the files of an attempt's logs. One that ended without handing over its output gets the sizes of what it
    /// had streamed.
    pub fn describe(&self, attempt: usize, stored: &mut StoredAttempt) -> io::Result<()> {
        let describe = |channel| {
            if may_lack_log(stored, channel) {
                return self.streamed_output(attempt, channel);
            }
            Ok(self.with_file(stored.result.output(channel).clone(), stored.result.started, channel))
        };
        let stdout = describe(Channel::Stdout)?;
        let stderr = describe(Channel::Stderr)?;
        stored.result.stdout = stdout;
        stored.result.stderr = stderr;
        Ok(())
    }

    /// How much an attempt has streamed so far.
    pub fn streamed_output(&self, attempt: usize, channel: Channel) -> io::Result<Output> {
        let Some(claim) = self.read_claim(attempt)? else { return Ok(Output::default()) };
        let extents = self.streamed(claim, channel)?;
        let bytes = extents.last().map_or(0, |extent| extent.end);
        let kept: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
        let output = Output { bytes, dropped: bytes.saturating_sub(kept), ..Output::default() };
        Ok(if bytes <= claim.half { self.with_file(output, claim.started, channel) } else { output })
    }

    fn with_file(&self, output: Output, started: Time, channel: Channel) -> Output {
        let is_in_one_file = !output.is_empty() && output.base64.is_none() && output.dropped == 0;
        Output { file: is_in_one_file.then(|| log_file(self.member, started, channel)), ..output }
    }

    fn read_claim(&self, attempt: usize) -> io::Result<Option<Claim>> {
        // A claim is not synced, so a power loss can leave it empty.
        Ok(if_found(fs::read(self.claim_file(attempt)))?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    fn streamed(&self, Claim { started, half }: Claim, channel: Channel) -> io::Result<Vec<Extent>> {
        // The tail first: once there is one, the head is full.
        let mut extents = segments(&self.tail_folder(started, channel))?;
        let path = self.folder.log(self.member, started, channel);
        if let Some(head) = if_found(path.metadata())? {
            extents.insert(0, Extent::in_file(&path, 0, 0, head.len().min(half)));
        }
        Ok(extents)
    }
}

/// An attempt that was lost, or whose host failed it, has a result that does not tell of its output.
fn may_lack_log(attempt: &StoredAttempt, channel: Channel) -> bool {
    attempt.outcome != AttemptOutcome::Succeeded && attempt.result.output(channel).is_empty()
}

/// Listed before they are measured, so that only the last can still be growing.
fn segments(folder: &Path) -> io::Result<Vec<Extent>> {
    let entries = if_found(folder.read_dir())?.into_iter().flatten().flatten();
    let mut starts: Vec<u64> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    starts.sort_unstable();
    let mut segments = Vec::new();
    for start in starts {
        let path = folder.join(start.to_string());
        if let Some(metadata) = if_found(path.metadata())? {
            segments.push(Extent::in_file(&path, 0, start, start.saturating_add(metadata.len())));
        }
    }
    Ok(segments)
}

fn open_to_write(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).write(true).open(path)
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
