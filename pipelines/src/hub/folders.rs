//! Shares a pipeline's files out among its copies.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::job::Member;
use parking_lot::Mutex;

use super::ledger::Ledger;
use super::read_ahead::ReadAhead;
use super::shelf::Shelf;
use crate::calls::{Message, Ticket};
use crate::folder_reader::{FolderReader, Reading, Scan};

/// Folders are polled, which works on every file system. A large one is looked at less often.
const SCAN_INTERVAL: Duration = Duration::from_millis(200);
const SCANS_SHARE_OF_TIME: u32 = 10;
/// A shortage that is over within this time is not worth mentioning.
const SHORTAGE_LIMIT: Duration = Duration::from_secs(5);
pub const UNREADABLE: &str = "cannot read ";
const BATCH_BYTES: usize = 16 << 20;

pub struct Folders {
    reader: Arc<FolderReader>,
    ahead: Mutex<ReadAhead>,
    /// Where its group's output goes, which must not be read back.
    left_out: Arc<Mutex<Vec<PathBuf>>>,
    pub shelf: Mutex<Shelf<PathBuf>>,
    look: Mutex<Look>,
    /// Since when, and why, no file could be opened.
    shortage: Mutex<Option<(Instant, String)>>,
}

pub struct Skipped {
    pub key: u128,
    pub version: u128,
    pub why: String,
}

struct Look {
    next: Instant,
    /// Files that were not ready at the last look.
    unready: u64,
    held_open: Option<PathBuf>,
}

impl Folders {
    pub fn new(reader: FolderReader, left_out: Arc<Mutex<Vec<PathBuf>>>) -> Folders {
        Folders {
            reader: reader.into(),
            ahead: Mutex::default(),
            left_out,
            shelf: Mutex::default(),
            shortage: Mutex::default(),
            look: Look { next: Instant::now(), unready: 0, held_open: None }.into(),
        }
    }

    pub fn trouble(&self) -> Option<String> {
        if let Some((_, why)) = self.shortage.lock().as_ref().filter(|(since, _)| since.elapsed() > SHORTAGE_LIMIT) {
            return Some(format!("{UNREADABLE}{why}"));
        }
        self.look.try_lock()?.held_open.as_ref().map(|path| format!("{} is still open for writing", path.display()))
    }

    pub fn depth(&self) -> u64 {
        let look = self.look.lock();
        look.unready + self.shelf.lock().unfinished() as u64
    }

    /// Gives documents, and the files that are not any.
    pub fn take(
        &self,
        member: Member,
        most: usize,
        takers: usize,
        ledger: &Mutex<Ledger>,
    ) -> (Vec<Message>, Vec<Skipped>) {
        let mut files = self.shelf.lock().take(member, most, takers);
        if files.is_empty() && self.scan(ledger) {
            files = self.shelf.lock().take(member, most, takers);
        }
        let mut read = std::mem::take(&mut *self.ahead.lock()).finish();
        let mut messages = Vec::new();
        let mut skipped = Vec::new();
        let mut bytes = 0;
        // What is left over goes back with this copy's next call.
        for (key, path) in files {
            match read.remove(&key).map_or_else(|| self.reader.read(key, &path), Reading::Document) {
                Reading::Document(json) => {
                    *self.shortage.lock() = None;
                    bytes += json.len();
                    messages.push(Message { json, ticket: Ticket { key, is_repeatable: true } });
                }
                Reading::Skipped(version, why) => skipped.push(Skipped { key, version, why }),
                reading => {
                    let mut look = self.look.lock();
                    look.unready += 1;
                    match reading {
                        Reading::HeldOpen => look.held_open = Some(path),
                        Reading::Starved(why) => _ = self.shortage.lock().get_or_insert((Instant::now(), why)),
                        _ => {}
                    }
                    self.shelf.lock().remove(key);
                }
            }
            if bytes > BATCH_BYTES {
                break;
            }
        }
        if bytes <= BATCH_BYTES {
            let next = self.shelf.lock().peek(most, takers);
            *self.ahead.lock() = ReadAhead::start(self.reader.clone(), next, BATCH_BYTES);
        }
        (messages, skipped)
    }

    /// False if it is too soon.
    fn scan(&self, ledger: &Mutex<Ledger>) -> bool {
        let mut look = self.look.lock();
        let began = Instant::now();
        if began < look.next {
            return false;
        }
        let left_out = self.left_out.lock().clone();
        let Scan { files: mut found, shortage } = self.reader.scan(&left_out, |key| ledger.lock().has(key));
        found.sort_unstable_by(|a, b| a.1.as_os_str().cmp(b.1.as_os_str()));
        let ledger = ledger.lock();
        let mut shelf = self.shelf.lock();
        found.into_iter().filter(|(key, _)| !ledger.has(*key)).for_each(|(key, path)| shelf.add(key, path));
        let unready = u64::from(shortage.is_some());
        match shortage {
            Some(why) => _ = self.shortage.lock().get_or_insert((Instant::now(), why)),
            None if look.unready == 0 => *self.shortage.lock() = None,
            None => {}
        }
        *look = Look {
            next: Instant::now() + SCAN_INTERVAL.max(began.elapsed() * SCANS_SHARE_OF_TIME),
            unready,
            held_open: None,
        };
        true
    }
}
