//! Keeps one stream of a member's output, in bounded memory.
//!
//! A little stays in memory and travels with the result. More is spooled to a file, which a thread sends on
//! to the scheduler. So the member never waits for the network, and carries on while the scheduler is away.
//!
//! Under a limit the log is the stream's head and its tail, of half the limit each. While the member runs, the tail
//! is sent only for those who follow it. It joins the log at the end, when it is known what the tail is.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anagrammer_http::rest;
use anagrammer_proto::api::{ErrorCode, gap_line};
use anagrammer_proto::command::{Channel, INLINE_BYTES, Output};
use anagrammer_proto::job::Member;
use anagrammer_proto::time::Time;
use parking_lot::Mutex;

use super::context::MemberContext;
use super::server::Server;

const CHUNK_BYTES: u64 = 1 << 20;
const LIVE_INTERVAL: Duration = Duration::from_millis(100);

/// One stream of a running member.
pub struct Capture<'a> {
    member: MemberContext<'a>,
    log: Log,
    spool_folder: &'a Path,
    written: u64,
    is_live: bool,
    /// All of the stream, until there is an `upload`.
    small: Vec<u8>,
    upload: Option<Upload>,
}

/// Names a log on the server.
#[derive(Clone, Copy)]
struct Log {
    member: Member,
    started: Time,
    channel: Channel,
    /// Half the limit: this much is kept from the start, and as much from the end.
    half: u64,
}

impl Log {
    /// `part` is the rest of the query.
    fn path(&self, offset: u64, part: &str) -> String {
        let Log { member: Member { job, index }, started, channel, half } = self;
        format!("/executor/jobs/{job}/logs/{index}/{}/{channel}?offset={offset}&half={half}&{part}", started.0)
    }
}

impl<'a> Capture<'a> {
    /// `started` is when the attempt did. The job's output limit applies to all channels but its value.
    pub fn new(member: MemberContext<'a>, started: Time, channel: Channel, spool_folder: &'a Path) -> Self {
        let limit = member.spec.output_limit.filter(|_| channel != Channel::Value);
        let half = limit.map_or(u64::MAX, |limit| (limit / 2).max(1));
        let log = Log { member: member.work.member, started, channel, half };
        Capture { member, log, spool_folder, written: 0, is_live: false, small: Vec::new(), upload: None }
    }

    /// From now on even a little output is sent as it comes.
    pub fn go_live(&mut self) -> io::Result<()> {
        self.is_live = true;
        if self.written > 0 { self.spool().map(drop) } else { Ok(()) }
    }

    /// Takes the stream's next bytes.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let half = self.log.half;
        let room = half.saturating_sub(self.written).min(bytes.len() as u64);
        let (head, rest) = bytes.split_at(room as usize);
        if self.upload.is_none() && !self.is_live && self.small.len() + head.len() <= INLINE_BYTES {
            self.small.extend(head);
        } else if !head.is_empty() {
            (&self.spool()?.file).write_all(head)?;
        }
        if !rest.is_empty() {
            let folder = self.spool_folder;
            let mut tail = self.spool()?.tail.lock();
            let ring = match &mut *tail {
                Some(ring) => ring,
                none => none.insert(Ring { file: tempfile::tempfile_in(folder)?, size: half, end: half }),
            };
            ring.write(rest)?;
        }
        self.written += bytes.len() as u64;
        Ok(())
    }

    /// The spool, which is made and starts to be sent at the first call.
    fn spool(&mut self) -> io::Result<&Spool> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => {
                let mut file = tempfile::tempfile_in(self.spool_folder)?;
                file.write_all(&self.small)?;
                Upload::start(file, self.member.server.clone(), self.log, self.is_live)
            }
        };
        Ok(&self.upload.insert(upload).spool)
    }

    /// Returns once the scheduler has all of it on disk.
    pub fn finish(self) -> anyhow::Result<Output> {
        let MemberContext { server, stop, .. } = self.member;
        let Some(spool) = self.upload.map(|upload| upload.spool) else { return Ok(Output::small(&self.small)) };
        let dropped = self.written.saturating_sub(self.log.half.saturating_mul(2));
        spool.append_tail(self.log.half, dropped)?;
        let file = &spool.file;
        let size = file.metadata()?.len();
        let mut sent = spool.head_sent.load(Ordering::SeqCst);
        loop {
            let chunk = read_chunk(file, sent, size - sent)?;
            let last = sent + chunk.len() as u64 == size;
            let path = self.log.path(sent, &format!("last={last}"));
            if let Err(error) = server.request(stop, |rest| rest.request("PUT", &path, &chunk)) {
                // What did fit would leave the server no room for other members' logs.
                let code = error.downcast_ref().and_then(rest::Error::code);
                if let Some(ErrorCode::TooLarge | ErrorCode::NoSpace | ErrorCode::StorageFailed) = code {
                    _ = server.rest().map(|rest| rest.request("PUT", &self.log.path(0, "abandon=true"), ()));
                }
                return Err(error.context(format!("cannot hand over the {}", self.log.channel)));
            }
            sent += chunk.len() as u64;
            if last {
                return Ok(Output { bytes: self.written, dropped, base64: None });
            }
        }
    }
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

/// What the capture shares with its sending thread.
struct Spool {
    /// The head, and at the end the whole log.
    file: File,
    tail: Mutex<Option<Ring>>,
    /// How many bytes of the head the server has.
    head_sent: AtomicU64,
}

impl Spool {
    /// Completes the file, which has the head, with a line for the `dropped` bytes and then the tail.
    fn append_tail(&self, head_bytes: u64, dropped: u64) -> io::Result<()> {
        let Some(ring) = self.tail.lock().take() else { return Ok(()) };
        let mut file = &self.file;
        if dropped > 0 {
            file.write_all(gap_line(dropped).as_bytes())?;
        }
        let mut position = head_bytes + dropped;
        while position < ring.end {
            let chunk = ring.read(position)?;
            file.write_all(&chunk)?;
            position += chunk.len() as u64;
        }
        Ok(())
    }

    /// Sends what is new, after a first `pause` and then at intervals, until the channel `running` closes.
    fn send_while_running(&self, server: &Server, log: Log, mut pause: Duration, running: &Receiver<()>) {
        let mut sent = 0;
        while running.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let (position, chunk) = self.next_chunk(sent, log.half).unwrap_or_default();
            let path = log.path(position, if position < log.half { "last=false" } else { "tail=true" });
            let is_sent =
                !chunk.is_empty() && server.rest().is_some_and(|rest| rest.request("PUT", &path, &chunk).is_ok());
            let has_backlog = is_sent && position == sent && chunk.len() as u64 == CHUNK_BYTES;
            pause = if has_backlog { Duration::ZERO } else { LIVE_INTERVAL };
            if is_sent {
                sent = position + chunk.len() as u64;
                self.head_sent.store(sent.min(log.half), Ordering::SeqCst);
            }
        }
    }

    /// The bytes after `sent` and their position, or the newest ones if the ring has lost those.
    fn next_chunk(&self, sent: u64, half: u64) -> io::Result<(u64, Vec<u8>)> {
        if sent < half {
            return Ok((sent, read_chunk(&self.file, sent, self.file.metadata()?.len().min(half) - sent)?));
        }
        let tail = self.tail.lock();
        let Some(ring) = &*tail else { return Ok((sent, Vec::new())) };
        let position = if ring.end - sent > ring.size { ring.end - ring.size.min(CHUNK_BYTES) } else { sent };
        Ok((position, ring.read(position)?))
    }
}

/// A spool that is being sent. Dropping it stops that without waiting, as a chunk may safely arrive twice.
struct Upload {
    spool: Arc<Spool>,
    _while_running: mpsc::Sender<()>,
}

impl Upload {
    fn start(file: File, server: Arc<Server>, log: Log, is_live: bool) -> Upload {
        let spool = Arc::new(Spool { file, tail: None.into(), head_sent: 0.into() });
        let shared = spool.clone();
        let (sender, running) = mpsc::channel();
        // A short member is over after this pause, and its log takes one request.
        let pause = if is_live { Duration::ZERO } else { LIVE_INTERVAL };
        // If no thread can be had, everything is sent at the end.
        _ = thread::Builder::new().spawn(move || shared.send_while_running(&server, log, pause, &running));
        Upload { spool, _while_running: sender }
    }
}

fn read_chunk(file: &File, offset: u64, available: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; available.min(CHUNK_BYTES) as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
