//! Reads the files from which a command line takes a job's items, script and input.

use std::path::Path;

use anagrammer_proto::api::{JobRequest, Origin};
use anagrammer_proto::job::Json;
use anagrammer_proto::row;
use anagrammer_transfer::blocks::{BlockSize, Blocks};
use anagrammer_transfer::lines::{Lines, Separator};
use anagrammer_transfer::text_file;
use anagrammer_unix::{os_text, stdio};
use anyhow::Context;

use crate::table::read_table;
use crate::{Entry, Feed, read_whole_feed};

/// The parts of a job that come from files. The name `-` stands for stdin.
#[derive(Debug, Default)]
pub struct JobSources {
    /// A file of which each line that is not blank is one member's item.
    pub each_line: Option<String>,
    /// What ends that file's lines.
    pub separator: Separator,
    /// In place of lines: cut stdin into blocks of this size, and give each to one member on its stdin.
    pub blocks: Option<BlockSize>,
    /// A CSV or TSV file of parameters.
    pub table: Option<String>,
    /// A file with the shell script to run.
    pub script: Option<String>,
    /// JSON for the job to read on stdin, or `@` and the name of a file that has it.
    pub input: Option<String>,
}

impl JobSources {
    /// Adds them to `job`, with their paths, so that a retry can read the script and the input again.
    ///
    /// Lines that come from a pipe or a terminal, and blocks, are not read yet. They are given as a feed.
    pub fn read_into(self, mut job: JobRequest) -> anyhow::Result<(JobRequest, Option<Feed>)> {
        let files = [self.each_line.as_deref(), self.table.as_deref(), self.script.as_deref()];
        let others = [self.input.as_deref() == Some("@-"), self.blocks.is_some()];
        let from_stdin = files.map(|name| name == Some("-")).into_iter().chain(others).filter(|reads| *reads);
        anyhow::ensure!(from_stdin.count() <= 1, "only one option can read stdin");
        job.table = self.table.as_deref().map(|name| read_table(&os_text::path(name), &job)).transpose()?;
        let read_lines = |name: &str| text_file::read_lines(&os_text::path(name));
        job.pipe = self.blocks.is_some();
        let feed = match (&self.each_line, self.blocks) {
            (Some(name), _) => read_or_feed_lines(name, self.separator, &mut job)?,
            (None, Some(size)) => Some(feed_blocks(size, &mut job)),
            (None, None) => None,
        };
        let input_file = self.input.as_deref().and_then(|text| text.strip_prefix('@'));
        let origin = Origin {
            script: self.script.as_deref().and_then(rereadable_path),
            input: input_file.and_then(rereadable_path),
            ..Origin::default()
        };
        let input = input_file.map(|file| text_file::read(&os_text::path(file))).transpose()?.or(self.input);
        let job = JobRequest {
            script: self.script.as_deref().map(read_lines).transpose()?,
            origin: Some(origin),
            input: input.map(|json| Json::from_bytes(json.as_bytes())).transpose().context("--input is not JSON")?,
            ..job
        };
        Ok((job, feed))
    }
}

fn read_or_feed_lines(name: &str, separator: Separator, job: &mut JobRequest) -> anyhow::Result<Option<Feed>> {
    let path = os_text::path(name);
    let lines = Lines::new(text_file::open(&path)?, name, separator);
    let feed = Box::new(lines.map(|line| line.map(Entry::from)));
    job.items = Some(Vec::new());
    let file = if name == "-" { Path::new("/dev/stdin") } else { &path };
    if !file.is_file() {
        return Ok(Some(feed));
    }
    read_whole_feed(feed, job)?;
    Ok(None)
}

/// A block's item is its number. With its hash as a parameter, `--resume` reuses a result only for the same bytes.
fn feed_blocks(size: BlockSize, job: &mut JobRequest) -> Feed {
    job.items = Some(Vec::new());
    job.columns = Some(vec!["blake3".into()]);
    let entry = |(number, block): (u64, std::io::Result<Vec<u8>>)| {
        let block = block.context("cannot read stdin")?;
        let item = row::join([number.to_string().as_str(), &blake3::hash(&block).to_hex()[..16]]);
        Ok(Entry { item, stdin: Some(block) })
    };
    Box::new((1..).zip(Blocks::new(stdio::stdin(), size)).map(entry))
}

/// The file's whole path, unless it is a pipe or the like, which cannot be read again.
fn rereadable_path(name: &str) -> Option<String> {
    let path = std::path::absolute(os_text::path(name)).ok()?;
    let is_rereadable = name != "-" && path.is_file() && !path.starts_with("/dev") && !path.starts_with("/proc");
    is_rereadable.then(|| os_text::encode(path))
}
