//! Progress and notices, on stderr. The bar shows only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Progress {
        let style = ProgressStyle::with_template("{bar:30.cyan/dim} {human_pos}/{human_len} jobs  {elapsed}  {msg}");
        let style = style.expect("the template is valid").progress_chars("━╸─");
        Progress(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn set(&self, done: u64, all: u64) {
        self.0.set_length(all);
        self.0.set_position(done);
    }

    pub fn notice(&self, line: &str) {
        self.0.suspend(|| eprintln!("{line}"));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
