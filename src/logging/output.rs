//! Carries the log's lines to stderr. A write that fails is ignored, as there is nobody left to tell.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use anagrammer_unix::stdio;

use crate::terminal;

/// How much may wait for a slow reader. Further lines are dropped and counted.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// How long a process that is ending waits for a reader that takes nothing.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<mpsc::Sender<String>> = OnceLock::new();
static WAITING_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

/// Takes one whole event in each write, and keeps it to one line that cannot drive a terminal.
pub struct Output;

impl Write for Output {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        send(escape(String::from_utf8_lossy(event).trim_end_matches('\n')) + "\n");
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The escapes are JSON's, so this suits every format.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len() + 1);
    for letter in text.chars() {
        // Unicode's own line breaks, and the marks that turn the direction of writing.
        let moves_text = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match letter {
            '\n' => escaped.push_str("\\n"),
            _ if letter.is_control() || moves_text => _ = write!(escaped, "\\u{:04x}", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// Writes or queues a line, which ends in a newline.
pub fn send(line: String) {
    match QUEUE.get() {
        None => terminal::above_bar(|| write_now(&line)),
        Some(_) if WAITING_BYTES.load(Relaxed) > MAX_WAITING_BYTES => _ = DROPPED_LINES.fetch_add(1, Relaxed),
        Some(queue) => {
            WAITING_BYTES.fetch_add(line.len(), Relaxed);
            _ = queue.send(line);
        }
    }
}

fn write_now(line: &str) {
    _ = stdio::stderr().write_all(line.as_bytes());
}

/// From now on a thread writes the lines, so that a reader that stalls does not stall a server.
pub fn write_in_background() {
    let (queue, lines) = mpsc::channel();
    let writer = std::thread::Builder::new().name("log".into());
    if writer.spawn(move || lines.into_iter().for_each(write_queued)).is_ok() {
        _ = QUEUE.set(queue);
    }
}

fn write_queued(line: String) {
    write_now(&line);
    let has_caught_up = WAITING_BYTES.fetch_sub(line.len(), Relaxed) == line.len();
    if has_caught_up && let lines @ 1.. = DROPPED_LINES.swap(0, Relaxed) {
        tracing::warn!(lines, "log lines were dropped, because stderr was not read");
    }
}

/// Waits until the queued lines are written, or their reader has stalled.
pub fn flush() {
    let mut waiting = WAITING_BYTES.load(Relaxed);
    let mut last_write = Instant::now();
    while waiting > 0 && last_write.elapsed() < FLUSH_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
        let before = std::mem::replace(&mut waiting, WAITING_BYTES.load(Relaxed));
        if waiting < before {
            last_write = Instant::now();
        }
    }
}
