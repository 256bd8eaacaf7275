//! What people see: progress and notices on stderr, and tables on stdout. The bar shows only on a terminal.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use anagrammer_unix::{os_text, say, stdio};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, WeakProgressBar};
use tracing::level_filters::LevelFilter;

/// The newest bar. A command shows one at a time.
static BAR: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Takes the bar, if there is one, off the screen while `write` writes whole lines to stderr.
pub fn above_bar(write: impl FnOnce()) {
    let bar = BAR.lock().unwrap_or_else(PoisonError::into_inner).as_ref().and_then(WeakProgressBar::upgrade);
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// A progress bar on stderr. Clones move the same bar.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    /// For work that grows as it is done.
    pub fn open_ended() -> Progress {
        Self::showing("{elapsed}")
    }

    /// For work whose size is known.
    pub fn with_eta() -> Progress {
        Self::showing("{elapsed}, ETA {eta}")
    }

    fn showing(time: &str) -> Progress {
        let style = ProgressStyle::with_template(&format!(
            "{{bar:30.cyan/dim}} {{human_pos}}/{{human_len}} jobs  {time}  {{msg:.red}}"
        ));
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸─");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        // Executors write their debug lines to the same terminal, and know nothing of the bar.
        if LevelFilter::current() >= LevelFilter::DEBUG {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        *BAR.lock().unwrap_or_else(PoisonError::into_inner) = Some(bar.downgrade());
        Progress(bar)
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    pub fn set(&self, done: u64, all: u64) {
        self.0.set_length(all);
        self.0.set_position(done);
    }

    pub fn set_failed(&self, failed: u32) {
        if failed > 0 {
            self.0.set_message(format!("{failed} failed"));
        }
    }

    /// Takes the bar off the screen while `write` runs, and for good if that returns false.
    pub fn clear_while<E>(&self, write: impl FnOnce() -> Result<bool, E>) -> Result<(), E> {
        if !self.is_shown() {
            return write().map(drop);
        }

        let style = self.0.style();
        self.0.set_style(style.clone().template("").unwrap_or_else(|_| style.clone()));
        self.0.force_draw();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
        if write()? {
            self.0.set_style(style);
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        Ok(())
    }

    /// Prints a line above the bar.
    pub fn notice(&self, line: &str) {
        self.0.suspend(|| say!("{}", printable(line)));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

/// Replaces control characters by spaces, so that a job's text cannot drive the terminal.
pub fn printable(text: &str) -> String {
    os_text::readable(text).chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

/// Prints a table with one row for each item, or the items themselves as JSON.
pub fn print_list<T: serde::Serialize, const N: usize>(
    items: &[T],
    as_json: bool,
    heading: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> io::Result<()> {
    if as_json {
        return stdio::stdout().write_all((serde_json::to_string_pretty(items)? + "\n").as_bytes());
    }
    print_table(std::iter::once(heading.map(String::from)).chain(items.iter().map(row)))
}

/// Prints rows in columns, two spaces apart. No cell is wrapped or cut, however long it is.
pub fn print_table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| if column + 1 < N { widest(column) } else { 0 });
    let mut out = io::BufWriter::new(stdio::stdout());
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += cell;
            line += &" ".repeat(width.saturating_sub(cell.chars().count()) + 2);
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    out.flush()
}

/// Whether stdout is a pipe whose other end is closed, as after `| head`.
pub fn has_no_reader() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().contains(PollFlags::ERR)
}

/// Fails as a write would, if [`has_no_reader`].
pub fn check_reader() -> io::Result<()> {
    if has_no_reader() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
}
