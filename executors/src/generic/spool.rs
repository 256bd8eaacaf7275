//! Holds a log on this host's disk until the server has it.
//!
//! The server's own executor writes straight into the server's file, so that nothing has to be sent. Any other
//! writes to a file without a name, and so does that one once the server's disk is nearly full.
//!
//! Under a limit the log is the stream's head and its tail, of half the limit each. While the member runs, the tail
//! is sent only for those who follow it. It joins the log at the end, when it is known what the tail is.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::gap_line;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use anagrammer_proto::time::Time;
use anagrammer_spec::access::log_file;

/// The most bytes that are read, and sent, at once.
pub const CHUNK_BYTES: u64 = 1 << 20;
/// Writing in place leaves this much of the server's disk free. Whether more fits is for the server to say.
const SPARE_BYTES: u64 = 1 << 20;

/// Names a log on the server.
#[derive(Clone, Copy)]
pub struct Log {
    pub member: Member,
    pub started: Time,
    pub channel: Channel,
    /// Half the limit: this much is kept from the start, and as much from the end.
    pub half: u64,
}

impl Log {
    /// How much of a stream of this length is not kept.
    pub fn dropped(&self, written: u64) -> u64 {
        written.saturating_sub(self.half.saturating_mul(2))
    }
}

/// A part of a log that the server has yet to hear of.
#[derive(Default)]
pub struct Chunk {
    pub position: u64,
    /// Empty if those before `position` are in place, so that the server only has to be told.
    pub bytes: Vec<u8>,
}

impl Chunk {
    pub fn end(&self) -> u64 {
        self.position + self.bytes.len() as u64
    }
}

/// One log on its way to the server.
pub struct Spool {
    pub log: Log,
    /// Where to make files without a name.
    folder: PathBuf,
    /// The server's file, for as long as it can be written.
    servers_file: Option<File>,
    /// How many bytes that has.
    in_place: u64,
    /// The bytes after those, each at its own position.
    own_file: Option<File>,
    /// The length of the head, and at the end that of the whole log.
    length: u64,
    tail: Option<Ring>,
}

impl Spool {
    /// `state` is the server's state folder, if this executor may write there.
    pub fn new(log: Log, state: Option<&Path>, folder: &Path) -> Spool {
        let create = |state: &Path| {
            let path = state.join(log_file(log.member, log.started, log.channel));
            fs::create_dir_all(path.parent()?).ok()?;
            File::create(path).ok()
        };
        let servers_file = state.and_then(create);
        Spool { log, folder: folder.into(), servers_file, in_place: 0, own_file: None, length: 0, tail: None }
    }

    /// Whether the server can read what is written without being sent it.
    pub fn is_in_place(&self) -> bool {
        self.servers_file.is_some()
    }

    /// Takes the stream's next bytes.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let half = self.log.half;
        let (head, rest) = bytes.split_at((half - self.length).min(bytes.len() as u64) as usize);
        if !head.is_empty() {
            self.append(head)?;
        }
        if rest.is_empty() {
            return Ok(());
        }
        match &mut self.tail {
            Some(ring) => ring,
            none => none.insert(Ring { file: tempfile::tempfile_in(&self.folder)?, size: half, end: half }),
        }
        .write(rest)
    }

    /// Makes the log whole, with a line for the bytes that were dropped and then the tail. Gives its length.
    pub fn complete(&mut self) -> io::Result<u64> {
        let Some(ring) = self.tail.take() else { return Ok(self.length) };
        let dropped = self.log.dropped(ring.end);
        if dropped > 0 {
            self.append(gap_line(dropped).as_bytes())?;
        }
        let mut position = self.log.half + dropped;
        while position < ring.end {
            let bytes = ring.read(position)?;
            self.append(&bytes)?;
            position += bytes.len() as u64;
        }
        Ok(self.length)
    }

    /// What follows the first `sent` bytes of the stream, or the newest bytes if the tail has lost those. `None`
    /// once the tail has joined the log, as positions in the two then differ.
    pub fn read_live(&self, sent: u64) -> io::Result<Option<Chunk>> {
        match &self.tail {
            _ if self.length > self.log.half => Ok(None),
            Some(ring) if sent >= self.log.half => {
                let is_lost = ring.end - sent > ring.size;
                let position = if is_lost { ring.end - ring.size.min(CHUNK_BYTES) } else { sent };
                Ok(Some(Chunk { position, bytes: ring.read(position)? }))
            }
            _ => self.read(sent).map(Some),
        }
    }

    /// What follows the first `sent` bytes of the log.
    pub fn read(&self, sent: u64) -> io::Result<Chunk> {
        match &self.own_file {
            Some(file) if sent >= self.in_place => {
                Ok(Chunk { position: sent, bytes: read_chunk(file, sent, self.length.saturating_sub(sent))? })
            }
            _ => Ok(Chunk { position: sent.max(self.in_place), bytes: Vec::new() }),
        }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let position = self.length;
        let end = position + bytes.len() as u64;
        self.servers_file.take_if(|file| !has_room(file, bytes.len()) || file.write_all_at(bytes, position).is_err());
        if self.is_in_place() {
            self.in_place = end;
        } else {
            match &mut self.own_file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(&self.folder)?),
            }
            .write_all_at(bytes, position)?;
        }
        self.length = end;
        Ok(())
    }
}

fn has_room(file: &File, bytes: usize) -> bool {
    let free = rustix::fs::fstatvfs(file).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    free >= bytes as u64 + SPARE_BYTES
}

/// A ring buffer in a file, for the latest bytes past the head.
struct Ring {
    file: File,
    size: u64,
    /// The position in the stream after the newest byte.
    end: u64,
}

impl Ring {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let at = self.end % self.size;
            let (part, rest) = bytes.split_at((self.size - at).min(bytes.len() as u64) as usize);
            self.file.write_all_at(part, at)?;
            self.end += part.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    /// Some bytes from this position of the stream, which the ring must still have.
    fn read(&self, position: u64) -> io::Result<Vec<u8>> {
        let at = position % self.size;
        read_chunk(&self.file, at, (self.end - position).min(self.size - at))
    }
}

fn read_chunk(file: &File, offset: u64, available: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; available.min(CHUNK_BYTES) as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
