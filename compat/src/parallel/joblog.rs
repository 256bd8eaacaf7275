//! The file of `--joblog`, in GNU parallel's format, so that either program can resume from the other's.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::time::UNIX_EPOCH;

use anagrammer_proto::api::AttemptView;
use anagrammer_unix::{os_text, stdio};
use anyhow::{Context, bail, ensure};

use super::halt::has_ended_by_itself;
use super::line::Line;
use super::options::Control;

const HEADER: &str = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";

/// A log that is open for writing.
pub struct Joblog {
    name: String,
    file: Box<dyn Write + Send>,
}

impl Joblog {
    /// Opens the log that the options name. It is emptied, unless the run resumes or the name starts with `+`.
    pub(super) fn open(control: &Control) -> anyhow::Result<Option<Joblog>> {
        let Some(given) = &control.joblog else { return Ok(None) };
        let name = file_name(given);
        let shown = os_text::readable(name).into_owned();
        let adds = control.resume || control.resume_failed || name != given;
        let mut is_empty = true;
        let file: Box<dyn Write + Send> = if name == "-" {
            Box::new(stdio::stdout())
        } else {
            let file = File::options().create(true).write(true).append(adds).truncate(!adds).open(os_text::path(name));
            let file = file.with_context(|| format!("cannot write {shown}"))?;
            is_empty = file.metadata()?.len() == 0;
            Box::new(file)
        };
        let mut log = Joblog { name: shown, file };
        if is_empty {
            log.write(HEADER)?;
        }
        Ok(Some(log))
    }

    /// Adds a command that has ended with this attempt. `host` is `:` for this machine.
    pub fn add(&mut self, line: Line, attempt: &AttemptView, host: &str) -> anyhow::Result<()> {
        let sequence = line.sequence();
        let started = humantime::parse_rfc3339(attempt.started.as_ref().unwrap_or(&attempt.ended))?;
        let started = started.duration_since(UNIX_EPOCH)?.as_secs_f64();
        let seconds = attempt.seconds.unwrap_or_default();
        let stdin_bytes = line.stdin_bytes();
        let printed = attempt.stdout.bytes;
        let code = if has_ended_by_itself(attempt) { attempt.exit_code.unwrap_or(0) } else { -1 };
        let signal = attempt.signal.unwrap_or(0);
        let command = line.command().replace('\n', "\0");
        self.write(&format!(
            "{sequence}\t{host}\t{started:.3}\t{seconds:10.3}\t{stdin_bytes}\t{printed}\t{code}\t{signal}\t{command}\n"
        ))
    }

    /// Writes a whole line at once, so that a crash leaves no part of one.
    fn write(&mut self, line: &str) -> anyhow::Result<()> {
        let written = self.file.write_all(os_text::decode(line).as_encoded_bytes()).and_then(|()| self.file.flush());
        written.with_context(|| format!("cannot write {}", self.name))
    }
}

fn file_name(given: &str) -> &str {
    given.strip_prefix('+').unwrap_or(given)
}

/// The sequence numbers of the commands that `--resume` or `--resume-failed` does not run again.
pub(super) fn skipped(control: &Control) -> anyhow::Result<HashSet<u64>> {
    let mut skipped = HashSet::new();
    if !control.resume && !control.resume_failed {
        return Ok(skipped);
    }
    let name = file_name(control.joblog.as_ref().context("--resume and --resume-failed need --joblog")?);
    ensure!(name != "-", "--resume and --resume-failed need a --joblog that is a file");
    let shown = os_text::readable(name);
    let mut file = match File::open(os_text::path(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(skipped),
        file => BufReader::new(file.with_context(|| format!("cannot read {shown}"))?),
    };
    let mut line = Vec::new();
    for number in 1u64.. {
        line.clear();
        if file.read_until(b'\n', &mut line).with_context(|| format!("cannot read {shown}"))? == 0 {
            break;
        }
        match Logged::parse(&String::from_utf8_lossy(&line)) {
            Some(logged) if logged.has_succeeded || !control.resume_failed => _ = skipped.insert(logged.sequence),
            Some(_) => {}
            None if line.starts_with(b"Seq\t") => {}
            None => bail!("line {number} of {shown} is not a whole line of a job log"),
        }
    }
    Ok(skipped)
}

struct Logged {
    sequence: u64,
    has_succeeded: bool,
}

impl Logged {
    fn parse(line: &str) -> Option<Logged> {
        let fields = Vec::from_iter(line.strip_suffix('\n')?.splitn(9, '\t'));
        let [sequence, _, _, _, _, _, code, signal, _] = fields[..] else { return None };
        let has_succeeded = code.parse::<i32>().ok()? == 0 && signal.parse::<i32>().ok()? == 0;
        Some(Logged { sequence: sequence.parse().ok()?, has_succeeded })
    }
}
