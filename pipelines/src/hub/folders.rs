//! Shares a pipeline's files out among its copies.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anagrammer_proto::job::Member;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::ledger::Ledger;
use super::work_queue::WorkQueue;
use crate::calls::{Message, Ticket};
use crate::folder_reader::{FolderReader, Reading, Scan};

/// Folders are polled, which works on every file system.
const SCAN_INTERVAL: Duration = Duration::from_millis(200);
/// The pause after a scan is at least this many times as long as the scan, so a large folder is polled less often.
const PAUSE_PER_SCAN: u32 = 10;
/// A shortage that is over within this time is not worth mentioning.
const SHORTAGE_LIMIT: Duration = Duration::from_secs(5);
const BATCH_BYTES: usize = 16 << 20;

/// Documents' JSON, by the keys of their files.
type Documents = HashMap<u128, Vec<u8>>;

/// Where locks are held together, the order is `last_scan`, the ledger, `queue`, `shortage`.
pub struct Folders {
    reader: Arc<FolderReader>,
    /// The thread that reads the next batch.
    ahead: Mutex<Option<JoinHandle<Documents>>>,
    /// Where its group's output goes, which must not be read back.
    excluded: Arc<Mutex<Vec<PathBuf>>>,
    pub queue: Mutex<WorkQueue<PathBuf>>,
    last_scan: Mutex<LastScan>,
    /// Since when, and why, the server has had too few descriptors or too little memory to open files.
    shortage: Mutex<Option<(Instant, String)>>,
}

/// A file that is no document. It is still in the queue.
pub struct Skipped {
    pub key: u128,
    /// The key of the file as it is now, for the ledger.
    pub version: u128,
    pub path: PathBuf,
    pub cause: String,
}

#[derive(Default)]
struct LastScan {
    next_due: Option<Instant>,
    /// How many of its files were not ready to be read.
    unready: u64,
    /// One of those that a writer has kept open for a while.
    held_open: Option<PathBuf>,
}

impl Folders {
    pub fn new(reader: FolderReader, excluded: Arc<Mutex<Vec<PathBuf>>>) -> Folders {
        Folders {
            reader: reader.into(),
            ahead: Mutex::default(),
            excluded,
            queue: Mutex::default(),
            last_scan: Mutex::default(),
            shortage: Mutex::default(),
        }
    }

    /// Why no file can be opened, if that has lasted.
    pub fn read_error(&self) -> Option<String> {
        let (since, cause) = self.shortage.lock().clone()?;
        (since.elapsed() > SHORTAGE_LIMIT).then(|| format!("cannot read {cause}"))
    }

    /// Names a file that waits for its writer. It does not wait for a scan to end.
    pub fn held_open(&self) -> Option<String> {
        let path = self.last_scan.try_lock()?.held_open.clone()?;
        Some(format!("{} is still open for writing", path.display()))
    }

    /// How many files are known and not finished.
    pub fn depth(&self) -> u64 {
        let last_scan = self.last_scan.lock();
        last_scan.unready + self.queue.lock().unfinished()
    }

    /// Reads a copy's next batch of files. Gives the documents, and the files that are not any.
    pub fn take(
        &self,
        copy: Member,
        limit: usize,
        copy_count: usize,
        ledger: &Mutex<Ledger>,
    ) -> (Vec<Message>, Vec<Skipped>) {
        let mut files = self.queue.lock().take(copy, limit, copy_count);
        if files.is_empty() && self.scan_if_due(ledger) {
            files = self.queue.lock().take(copy, limit, copy_count);
        }
        let ahead = self.ahead.lock().take();
        let mut read_ahead = ahead.and_then(|thread| thread.join().ok()).unwrap_or_default();
        let mut messages = Vec::new();
        let mut skipped = Vec::new();
        let mut bytes = 0;
        for (key, path) in files {
            match read_ahead.remove(&key).map_or_else(|| self.reader.read(key, &path), Reading::Document) {
                Reading::Document(json) => {
                    *self.shortage.lock() = None;
                    bytes += json.len();
                    messages.push(Message { json, ticket: Ticket { key, is_repeatable: true } });
                }
                Reading::Skipped { version, cause } => skipped.push(Skipped { key, version, path, cause }),
                Reading::NotNow => self.postpone(key, None),
                Reading::HeldOpen => self.postpone(key, Some(path)),
                Reading::Shortage(cause) => {
                    self.shortage.lock().get_or_insert((Instant::now(), cause));
                    self.postpone(key, None);
                }
            }
            // What is left over goes back to the queue with this copy's next call.
            if bytes > BATCH_BYTES {
                return (messages, skipped);
            }
        }
        let next = self.queue.lock().peek(limit, copy_count);
        if !next.is_empty() {
            self.read_ahead(next);
        }
        (messages, skipped)
    }

    /// Reads the next batch while the copy works on this one. What the thread leaves out is read when it is taken.
    fn read_ahead(&self, files: Vec<(u128, PathBuf)>) {
        let reader = self.reader.clone();
        let read = move || {
            let mut documents = HashMap::default();
            let mut bytes = 0;
            for (key, path) in files {
                if bytes <= BATCH_BYTES
                    && let Reading::Document(json) = reader.read(key, &path)
                {
                    bytes += json.len();
                    documents.insert(key, json);
                }
            }
            documents
        };
        *self.ahead.lock() = thread::Builder::new().spawn(read).ok();
    }

    /// Leaves a file for the next scan to find again.
    fn postpone(&self, key: u128, held_open: Option<PathBuf>) {
        let mut last_scan = self.last_scan.lock();
        last_scan.unready += 1;
        last_scan.held_open = held_open.or(last_scan.held_open.take());
        self.queue.lock().remove(key);
    }

    /// Adds new files to the queue. False if it is too soon to look.
    fn scan_if_due(&self, ledger: &Mutex<Ledger>) -> bool {
        let mut last_scan = self.last_scan.lock();
        let began = Instant::now();
        if last_scan.next_due.is_some_and(|due| began < due) {
            return false;
        }
        let excluded = self.excluded.lock().clone();
        let Scan { mut files, shortage } = self.reader.scan(&excluded, |key| ledger.lock().has(key));
        files.sort_unstable_by(|(_, a), (_, b)| a.as_os_str().cmp(b.as_os_str()));
        let ledger = ledger.lock();
        let mut queue = self.queue.lock();
        files.into_iter().filter(|(key, _)| !ledger.has(*key)).for_each(|(key, path)| queue.add(key, path));
        let unready = u64::from(shortage.is_some());
        match shortage {
            Some(cause) => _ = self.shortage.lock().get_or_insert((Instant::now(), cause)),
            None if last_scan.unready == 0 => *self.shortage.lock() = None,
            None => {}
        }
        let pause = SCAN_INTERVAL.max(began.elapsed() * PAUSE_PER_SCAN);
        *last_scan = LastScan { next_due: Some(Instant::now() + pause), unready, held_open: None };
        true
    }
}
