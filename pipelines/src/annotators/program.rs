//! Passes each document, as a line of JSON, through a program that keeps running.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::thread::Builder;
use std::time::Duration;

use anagrammer_spec::kind::Unavailable;
use anagrammer_spec::units::parse_duration;
use anagrammer_unix::{os_text, program, say};
use anyhow::{Context, bail, ensure};

use parking_lot::Mutex;

use super::{Annotator, AnnotatorClass};
use crate::config::Class;
use crate::document::Document;

const MAX_LINE_BYTES: u64 = 100 << 20;
const MAX_STDERR_LINE_BYTES: u64 = 64 << 10;
/// A program that passes this field on cannot get out of step unnoticed.
const SERIAL: &str = "anagrammerSerial";

pub const CLASS: AnnotatorClass = Class {
    name: "Program",
    keys: &["command", "files", "timeout"],
    build: |params| {
        let mut command = params.list("command");
        ensure!(!command.is_empty(), "it needs a command");
        let is_own_file = |word: &&str| !word.starts_with('/') && params.here(word).is_file();
        let named = Vec::from_iter(
            command.iter().flat_map(|part| part.split_whitespace()).filter(is_own_file).map(String::from),
        );
        params.list("files").iter().chain(&named).for_each(|file| _ = params.ship(file));
        if let [line] = command.as_slice() {
            command = ["/bin/sh", "-c", line].map(String::from).into();
        }
        Ok(Box::new(Program {
            command,
            folder: params.here("."),
            timeout: params.with("timeout", "60s", parse_duration)?,
            running: None,
            has_answered: false,
            asked: 0,
        }))
    },
};

struct Program {
    command: Vec<String>,
    folder: PathBuf,
    timeout: Duration,
    running: Option<Running>,
    has_answered: bool,
    asked: u64,
}

/// Its pipes have threads of their own, so that it can neither block us nor be blocked.
struct Running {
    child: Child,
    questions: Sender<Vec<u8>>,
    answers: Receiver<Vec<u8>>,
    /// The last line of its stderr.
    complaint: Arc<Mutex<String>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Program {
    fn launch(&self) -> std::io::Result<Child> {
        let path = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
        // On another host, the folder is there only if a file has travelled.
        let folder = if self.folder.is_dir() { self.folder.clone() } else { std::env::current_dir()? };
        program::start(&os_text::decode(&self.command[0]), &path, &folder, |command| {
            command.args(self.command[1..].iter().map(|argument| os_text::decode(argument)));
            command.env("PYTHONUNBUFFERED", "1");
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            Ok(())
        })
    }

    /// A failure here is the host's, and says nothing about the document.
    fn spawn(&self) -> anyhow::Result<Running> {
        self.try_spawn().map_err(|error| Unavailable(format!("cannot start {}: {error}", self.command[0])).into())
    }

    fn try_spawn(&self) -> std::io::Result<Running> {
        let child = self.launch()?;
        let (questions, asked) = channel::<Vec<u8>>();
        let (answer, answers) = sync_channel(1);
        let mut running = Running { child, questions, answers, complaint: Arc::default() };
        let Child { stdin, stdout, stderr, .. } = &mut running.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) = (stdin.take(), stdout.take(), stderr.take()) else {
            unreachable!("all are piped")
        };
        let complaint = running.complaint.clone();
        Builder::new().spawn(move || asked.iter().try_for_each(|line| stdin.write_all(&line)))?;
        Builder::new().spawn(move || {
            let mut answers = lines(stdout, MAX_LINE_BYTES).filter(|line| !line.trim_ascii().is_empty());
            answers.try_for_each(|line| answer.send(line))
        })?;
        Builder::new().spawn(move || {
            for line in lines(stderr, MAX_STDERR_LINE_BYTES) {
                let line = String::from_utf8_lossy(line.trim_ascii_end());
                say!("{line}");
                *complaint.lock() = format!(": {line:.300}");
            }
        })?;
        Ok(running)
    }
}

/// A line that is longer than `most_bytes` comes in parts.
fn lines(source: impl Read, most_bytes: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut source = BufReader::new(source);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        (&mut source).take(most_bytes).read_until(b'\n', &mut line).ok().filter(|count| *count > 0)?;
        Some(line)
    })
}

impl Annotator for Program {
    fn start(&mut self) -> anyhow::Result<()> {
        self.running = Some(self.spawn()?);
        Ok(())
    }

    /// After anything but a proper answer the program is started afresh, as its next line could be for this document.
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()> {
        let mut running = self.running.take().map_or_else(|| self.spawn(), Ok)?;
        self.asked += 1;
        let own_error = document.take("error");
        document.set(SERIAL, &self.asked.into());
        let mut line = document.to_json(|_| true);
        line.iter_mut().filter(|byte| b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        _ = running.questions.send(line);
        let answer = match running.answers.recv_timeout(self.timeout) {
            Ok(answer) => answer,
            Err(RecvTimeoutError::Timeout) => {
                bail!("the program gave no answer in {:?}; does it flush each line?", self.timeout)
            }
            Err(RecvTimeoutError::Disconnected) => {
                std::thread::sleep(Duration::from_millis(10));
                let status = running.child.try_wait()?;
                // These are the shell's ways to say that there is no such program.
                let is_missing =
                    !self.has_answered && matches!(status.and_then(|status| status.code()), Some(126 | 127));
                ensure!(!is_missing, Unavailable(format!("cannot start {}", self.command[self.command.len() - 1])));
                bail!(
                    "the program ended ({}){}",
                    status.map_or("it closed its stdout".into(), |status| status.to_string()),
                    running.complaint.lock()
                )
            }
        };
        self.has_answered = true;
        let mut annotated = Document::parse(&answer);
        let serial = annotated.as_mut().ok().and_then(|annotated| annotated.take(SERIAL));
        ensure!(serial.is_none_or(|serial| serial == self.asked), "the program's answer is for another document");
        let refusal = match &mut annotated {
            Ok(annotated) => annotated.take("error"),
            Err(_) => serde_json::from_slice::<serde_json::Value>(&answer)
                .ok()
                .and_then(|answer| answer.get("error").cloned()),
        };
        if annotated.is_ok() || refusal.is_some() {
            self.running = Some(running);
        }
        refusal
            .filter(|error| !error.is_null())
            .map_or(Ok(()), |error| Err(anyhow::anyhow!("the program says {error}")))?;
        *document = annotated.context("the program's answer is not a document")?;
        own_error.inspect(|error| document.set("error", error));
        Ok(())
    }
}
