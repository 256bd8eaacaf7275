//! Runs a user's command between a writer and a reader.

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdout, Command, Stdio};

use anagrammer_spec::kind::{Killed, Unavailable};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

const BUFFER_BYTES: usize = 128 << 10;
const PIPE_BYTES: usize = 1 << 20;
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// Hadoop Streaming's name for a mapper's file, and its older one.
const INPUT_FILE_VARIABLES: [&str; 2] = ["mapreduce_map_input_file", "map_input_file"];

/// One run of a user's command.
pub struct Shell<'a> {
    /// "mapper", for one.
    pub role: &'a str,
    pub command: &'a str,
    /// What it reads, for an error's message.
    pub input: &'a str,
    /// For a mapper, the file that it reads.
    pub input_file: Option<&'a str>,
}

impl Shell<'_> {
    /// Its stderr is the job's. `read` gets its stdout, if that is a pipe.
    pub fn run(
        &self,
        stdout: Stdio,
        feed: impl FnOnce(&mut dyn Write) -> anyhow::Result<()> + Send,
        read: impl FnOnce(ChildStdout) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(os_text::decode(self.command)).stdin(Stdio::piped()).stdout(stdout);
        if let Some(file) = self.input_file {
            shell.envs(INPUT_FILE_VARIABLES.map(|name| (name, os_text::decode(file))));
        }
        let mut child = shell.spawn().with_context(|| format!("cannot start the {}", self.role))?;
        let stdin = child.stdin.take().context("its stdin is not a pipe")?;
        _ = rustix::pipe::fcntl_setpipe_size(&stdin, PIPE_BYTES);
        let (fed, read) = std::thread::scope(|scope| {
            let feeder = std::thread::Builder::new().spawn_scoped(scope, || {
                let mut stdin = BufWriter::with_capacity(BUFFER_BYTES, stdin);
                feed(&mut stdin).and_then(|()| Ok(stdin.flush()?))
            });
            let stdout = child.stdout.take().inspect(|stdout| _ = rustix::pipe::fcntl_setpipe_size(stdout, PIPE_BYTES));
            let read = stdout.map_or(Ok(()), read);
            let fed = match feeder {
                Ok(feeder) => feeder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(error) => Err(Unavailable(format!("cannot start a thread: {error}")).into()),
            };
            (fed, read)
        });
        let status = child.wait()?;
        read?;
        // A command need not read all of its input.
        fed.or_else(|error| match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::BrokenPipe) => Ok(()),
            _ => Err(error),
        })?;
        let failure = format!("the {} `{}` failed ({status}) on {}", self.role, self.command, self.input);
        // A shell reports its command's death by KILL as 137.
        ensure!(status.signal() != Some(9) && status.code() != Some(137), Killed(failure));
        ensure!(status.success(), failure);
        Ok(())
    }
}

/// Gives each line without its end.
pub fn each_line(mut source: impl Read, mut take: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut kept = 0;
    loop {
        let count = source.read(&mut buffer[kept..])?;
        if count == 0 {
            return if kept > 0 { take(&buffer[..kept]) } else { Ok(()) };
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer[kept..kept + count]) {
            take(&buffer[start..kept + end])?;
            start = kept + end + 1;
        }
        buffer.copy_within(start..kept + count, 0);
        kept = kept + count - start;
        if kept == buffer.len() {
            ensure!(kept < MAX_LINE_BYTES, "a line of output is over {} MiB", MAX_LINE_BYTES >> 20);
            buffer.resize(2 * kept, 0);
        }
    }
}
