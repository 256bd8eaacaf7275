//! Reads the files from which a command line takes a job's items, script and input.

use anagrammer_proto::api::{JobRequest, Origin, Text};
use anagrammer_proto::job::Json;
use anagrammer_transfer::text_file;
use anagrammer_unix::os_text;
use anyhow::Context;

/// The parts of a job that come from files. The name `-` stands for stdin.
#[derive(Debug, Default)]
pub struct JobSources {
    /// A file of which each line that is not blank is one member's item.
    pub each_line: Option<String>,
    /// A file with the shell script to run.
    pub script: Option<String>,
    /// JSON for the job to read on stdin, or `@` and the name of a file that has it.
    pub input: Option<String>,
}

impl JobSources {
    /// Adds them to `job`, with their paths, so that a retry can read the script and the input again.
    pub fn read_into(self, job: JobRequest) -> anyhow::Result<JobRequest> {
        let read_lines = |name: &str| text_file::read_lines(&os_text::path(name));
        let lines = self.each_line.as_deref().map(read_lines).transpose()?;
        let input_file = self.input.as_deref().and_then(|text| text.strip_prefix('@'));
        let origin = Origin {
            script: self.script.as_deref().and_then(rereadable_path),
            input: input_file.and_then(rereadable_path),
            ..Origin::default()
        };
        let input = input_file.map(|file| text_file::read(&os_text::path(file))).transpose()?.or(self.input);
        Ok(JobRequest {
            script: self.script.as_deref().map(read_lines).transpose()?,
            origin: Some(origin),
            items: lines.map(|lines| lines.lines().filter(|line| !line.trim().is_empty()).map(Text::from).collect()),
            input: input.map(|json| Json::from_bytes(json.as_bytes())).transpose().context("--input is not JSON")?,
            ..job
        })
    }
}

/// The file's whole path, unless it is a pipe or the like, which cannot be read again.
fn rereadable_path(name: &str) -> Option<String> {
    let path = std::path::absolute(os_text::path(name)).ok()?;
    let is_rereadable = name != "-" && path.is_file() && !path.starts_with("/dev") && !path.starts_with("/proc");
    is_rereadable.then(|| os_text::encode(path))
}
