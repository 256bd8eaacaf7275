//! Keeps one stream of a member's output, in bounded memory.
//!
//! A little stays in memory and travels with the result. More is spooled to a file, which a thread sends on
//! to the scheduler. So the member never waits for the network, and carries on while the scheduler is away.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anagrammer_proto::command::{Channel, INLINE_BYTES, Output};
use anagrammer_proto::job::Member;
use anagrammer_proto::time::Time;

use super::server::Server;
use crate::Stop;

const CHUNK_BYTES: u64 = 1 << 20;
const LIVE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Capture<'a> {
    server: &'a Arc<Server>,
    log: Log,
    scratch: &'a Path,
    /// Half the limit: this much is kept from the start, and as much from the end.
    half: u64,
    written: u64,
    live: bool,
    small: Vec<u8>,
    spool: Option<Spool>,
    /// A ring of the latest bytes past the head.
    tail: Option<File>,
}

#[derive(Clone, Copy)]
struct Log(Member, Time, Channel);

impl Log {
    fn path(self, offset: u64, last: bool) -> String {
        let Log(Member(job, index), started, channel) = self;
        format!("/executor/jobs/{job}/logs/{index}/{}/{channel}?offset={offset}&last={last}", started.0)
    }
}

struct Spool {
    file: Arc<File>,
    finished: Arc<AtomicBool>,
    /// Ends with how many bytes it has sent.
    sender: Option<JoinHandle<u64>>,
}

impl<'a> Capture<'a> {
    pub fn new(
        server: &'a Arc<Server>,
        member: Member,
        started: Time,
        channel: Channel,
        limit: Option<u64>,
        scratch: &'a Path,
    ) -> Self {
        let half = limit.map_or(u64::MAX, |limit| (limit / 2).max(1));
        Capture {
            server,
            log: Log(member, started, channel),
            scratch,
            half,
            written: 0,
            live: false,
            small: Vec::new(),
            spool: None,
            tail: None,
        }
    }

    pub fn go_live(&mut self) -> io::Result<()> {
        self.live = true;
        if self.written > 0 { self.spool().map(drop) } else { Ok(()) }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (head, mut rest) = bytes.split_at(self.half.saturating_sub(self.written).min(bytes.len() as u64) as usize);
        if self.spool.is_none() && !self.live && self.small.len() + head.len() <= INLINE_BYTES {
            self.small.extend(head);
        } else if !head.is_empty() {
            self.spool()?.write_all(head)?;
        }
        self.written += head.len() as u64;
        while !rest.is_empty() {
            let ring = match &self.tail {
                Some(ring) => ring,
                None => self.tail.insert(tempfile::tempfile_in(self.scratch)?),
            };
            let at = self.written % self.half;
            let (part, later) = rest.split_at((self.half - at).min(rest.len() as u64) as usize);
            ring.write_all_at(part, at)?;
            (self.written, rest) = (self.written + part.len() as u64, later);
        }
        Ok(())
    }

    fn spool(&mut self) -> io::Result<&File> {
        let spool = match self.spool.take() {
            Some(spool) => spool,
            None => {
                let mut file = tempfile::tempfile_in(self.scratch)?;
                file.write_all(&self.small)?;
                Spool::start(file, self.server.clone(), self.log)
            }
        };
        Ok(&self.spool.insert(spool).file)
    }

    /// Returns once the scheduler has all of it on disk.
    pub fn finish(mut self, stop: &Stop) -> anyhow::Result<Output> {
        let dropped = self.written.saturating_sub(self.half.saturating_mul(2));
        if let Some(mut ring) = self.tail.take() {
            let oldest = if dropped > 0 { self.written % self.half } else { 0 };
            let mut spool = self.spool()?;
            if dropped > 0 {
                write!(spool, "\n[anagrammer: {dropped} bytes left out here, as the output is over its limit]\n")?;
            }
            for (from, length) in [(oldest, u64::MAX), (0, oldest)] {
                ring.seek(SeekFrom::Start(from))?;
                io::copy(&mut (&ring).take(length), &mut spool)?;
            }
        }
        let Some(mut spool) = self.spool else { return Ok(Output::small(&self.small)) };
        let (mut sent, size) = (spool.stop_sender(), spool.file.metadata()?.len());
        loop {
            let (chunk, last) = (chunk(&spool.file, sent)?, sent + CHUNK_BYTES >= size);
            self.server.insist(stop, |rest| rest.request("PUT", &self.log.path(sent, last), &chunk))?;
            sent += chunk.len() as u64;
            if last {
                return Ok(Output { bytes: self.written, dropped, base64: None });
            }
        }
    }
}

impl Spool {
    fn start(file: File, server: Arc<Server>, log: Log) -> Spool {
        let (file, finished) = (Arc::new(file), Arc::new(AtomicBool::new(false)));
        let (source, done) = (file.clone(), finished.clone());
        let sender = thread::spawn(move || {
            let mut sent = 0;
            while !done.load(Ordering::SeqCst) {
                let chunk = chunk(&source, sent).unwrap_or_default();
                let delivered = !chunk.is_empty()
                    && server.rest().is_some_and(|rest| rest.request("PUT", &log.path(sent, false), &chunk).is_ok());
                sent += if delivered { chunk.len() as u64 } else { 0 };
                if !delivered || (chunk.len() as u64) < CHUNK_BYTES {
                    thread::park_timeout(LIVE_INTERVAL);
                }
            }
            sent
        });
        Spool { file, finished, sender: Some(sender) }
    }

    fn stop_sender(&mut self) -> u64 {
        self.finished.store(true, Ordering::SeqCst);
        self.sender.take().inspect(|sender| sender.thread().unpark()).and_then(|sender| sender.join().ok()).unwrap_or(0)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.stop_sender();
    }
}

fn chunk(file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset).min(CHUNK_BYTES) as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
