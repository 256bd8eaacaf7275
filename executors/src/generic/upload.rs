//! Hands a [`Spool`] over to the server: on a thread of its own while the member runs, and the rest at its end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use anagrammer_http::rest;
use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::job::Member;
use parking_lot::Mutex;

use super::server::Server;
use super::spool::{CHUNK_BYTES, Chunk, Log, Spool};
use crate::Stop;

/// The least time between two requests for a log that keeps growing.
const SENDING_INTERVAL: Duration = Duration::from_millis(100);
/// The same for a log that is written in place, as those requests carry nothing.
const TELLING_INTERVAL: Duration = Duration::from_millis(20);

/// A spool that is being sent. Dropping it stops that without waiting, as a chunk may safely arrive twice.
pub struct Upload {
    shared: Arc<Shared>,
    /// Tells the thread that there is more.
    news: SyncSender<()>,
    /// Ends the thread, even in a pause.
    _while_running: Sender<()>,
}

/// What an upload shares with its thread.
struct Shared {
    server: Arc<Server>,
    log: Log,
    spool: Mutex<Spool>,
    /// How many bytes of the head the server has.
    head_sent: AtomicU64,
}

impl Upload {
    /// Unless the member `is_live` it starts with a pause. A short member is over by then, and takes one request.
    pub fn start(spool: Spool, server: Arc<Server>, is_live: bool) -> Upload {
        let pause = if is_live { Duration::ZERO } else { interval_for(&spool) };
        let shared = Arc::new(Shared { server, log: spool.log, spool: spool.into(), head_sent: 0.into() });
        let (news, heard) = mpsc::sync_channel(1);
        let (_while_running, running) = mpsc::channel();
        let for_thread = shared.clone();
        // If no thread can be had, everything is sent at the end.
        _ = thread::Builder::new().spawn(move || for_thread.send_while_running(pause, &heard, &running));
        Upload { shared, news, _while_running }
    }

    /// Takes the stream's next bytes.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let written = self.shared.spool.lock().write(bytes);
        _ = self.news.try_send(());
        written.inspect_err(|_| self.shared.abandon())
    }

    /// Returns once the server has the whole log.
    pub fn finish(&self, stop: &Stop) -> anyhow::Result<()> {
        let Shared { server, log, spool, head_sent, .. } = &*self.shared;
        let mut spool = spool.lock();
        let length = spool.complete().inspect_err(|_| self.shared.abandon())?;
        let mut sent = head_sent.load(Ordering::SeqCst);
        loop {
            let chunk = spool.read(sent)?;
            sent = chunk.end();
            let path = path(log, chunk.position, &format!("last={}", sent == length));
            if let Err(error) = server.request(stop, |rest| rest.request("PUT", &path, &chunk.bytes)) {
                let code = error.downcast_ref().and_then(rest::Error::code);
                if let Some(ErrorCode::TooLarge | ErrorCode::NoSpace | ErrorCode::StorageFailed) = code {
                    self.shared.abandon();
                }
                return Err(error.context(format!("cannot hand over the {}", log.channel)));
            }
            if sent == length {
                return Ok(());
            }
        }
    }
}

impl Shared {
    /// Sends what is new after a first `pause`, and from then on whenever there is `news`, until `running` closes.
    fn send_while_running(&self, mut pause: Duration, news: &Receiver<()>, running: &Receiver<()>) {
        let mut sent = 0;
        while running.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let Some((chunk, interval)) = self.next_chunk(sent) else { return };
            if chunk.end() == sent {
                let Ok(()) = news.recv() else { return };
                pause = Duration::ZERO;
                continue;
            }
            let is_sent = self.send(&chunk, sent == 0);
            let has_backlog = is_sent && chunk.position == sent && chunk.bytes.len() as u64 == CHUNK_BYTES;
            pause = if has_backlog { Duration::ZERO } else { interval };
            if is_sent {
                sent = chunk.end();
                self.head_sent.store(sent.min(self.log.half), Ordering::SeqCst);
            }
        }
    }

    /// `None` once the rest is left to [`Upload::finish`].
    fn next_chunk(&self, sent: u64) -> Option<(Chunk, Duration)> {
        let spool = self.spool.lock();
        Some((spool.read_live(sent).ok()??, interval_for(&spool)))
    }

    fn send(&self, chunk: &Chunk, is_first: bool) -> bool {
        let is_tail = chunk.end() > self.log.half;
        // The request for a log's start is what tells the server whose log it is.
        let position = if is_first { 0 } else { chunk.position };
        let path = path(&self.log, position, if is_tail { "tail=true" } else { "last=false" });
        self.server.rest().is_some_and(|rest| rest.request("PUT", &path, &chunk.bytes).is_ok())
    }

    /// For a log that will never be whole. What did fit would leave the server no room for other members' logs.
    fn abandon(&self) {
        _ = self.server.rest().map(|rest| rest.request("PUT", &path(&self.log, 0, "abandon=true"), ()));
    }
}

fn interval_for(spool: &Spool) -> Duration {
    if spool.is_in_place() { TELLING_INTERVAL } else { SENDING_INTERVAL }
}

/// `part` is the rest of the query.
fn path(log: &Log, offset: u64, part: &str) -> String {
    let Log { member: Member { job, index }, started, channel, half } = log;
    format!("/executor/jobs/{job}/logs/{index}/{}/{channel}?offset={offset}&half={half}&{part}", started.0)
}
