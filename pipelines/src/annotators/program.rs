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
use anyhow::{Context, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use super::annotator::{Annotator, AnnotatorClass};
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
        let words = command.iter().flat_map(|part| part.split_whitespace());
        let named = words.filter(|word| !word.starts_with('/') && params.here(word).is_file());
        for file in params.list("files").iter().map(String::as_str).chain(named) {
            params.ship(file);
        }
        if let [line] = command.as_slice() {
            command = ["/bin/sh", "-c", line].map(String::from).into();
        }
        let timeout = params.with("timeout", "60s", parse_duration)?;
        let folder = params.here(".");
        Ok(Box::new(Program { command, folder, timeout, running: None, has_answered: false, serial: 0 }))
    },
};

struct Program {
    command: Vec<String>,
    folder: PathBuf,
    timeout: Duration,
    running: Option<Running>,
    has_answered: bool,
    /// How many documents it has been given.
    serial: u64,
}

/// Its pipes have threads of their own, so that it can neither block us nor be blocked.
struct Running {
    child: Child,
    questions: Sender<Vec<u8>>,
    answers: Receiver<Vec<u8>>,
    /// The last line of its stderr.
    last_error: Arc<Mutex<String>>,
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
        // On another host, the folder is there only if a file was shipped.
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
        let mut running = Running { child, questions, answers, last_error: Arc::default() };
        let Child { stdin, stdout, stderr, .. } = &mut running.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) = (stdin.take(), stdout.take(), stderr.take()) else {
            unreachable!("all are piped")
        };
        let last_error = running.last_error.clone();
        Builder::new().spawn(move || asked.iter().try_for_each(|line| stdin.write_all(&line)))?;
        Builder::new().spawn(move || {
            let mut answers = lines(stdout, MAX_LINE_BYTES).filter(|line| !line.trim_ascii().is_empty());
            answers.try_for_each(|line| answer.send(line))
        })?;
        Builder::new().spawn(move || {
            for line in lines(stderr, MAX_STDERR_LINE_BYTES) {
                let line = String::from_utf8_lossy(line.trim_ascii_end());
                say!("{line}");
                *last_error.lock() = format!(": {line:.300}");
            }
        })?;
        Ok(running)
    }

    /// Writes one line to the program, and reads one back.
    fn ask(&self, running: &mut Running, mut line: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        line.iter_mut().filter(|byte| b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        _ = running.questions.send(line);
        match running.answers.recv_timeout(self.timeout) {
            Ok(answer) => return Ok(answer),
            Err(RecvTimeoutError::Timeout) => {
                bail!("the program gave no answer in {:?}; does it flush each line?", self.timeout)
            }
            // It has closed its stdout, and is probably about to end.
            Err(RecvTimeoutError::Disconnected) => std::thread::sleep(Duration::from_millis(10)),
        }
        let status = running.child.try_wait()?;
        // These are the shell's ways to say that there is no such program.
        let is_missing = !self.has_answered && matches!(status.and_then(|status| status.code()), Some(126 | 127));
        ensure!(!is_missing, Unavailable(format!("cannot start {}", self.command[self.command.len() - 1])));
        let status = status.map_or("it closed its stdout".into(), |status| status.to_string());
        Err(anyhow!("the program ended ({status}){}", running.last_error.lock()))
    }
}

/// A line that is longer than `max_bytes` comes in parts.
fn lines(source: impl Read, max_bytes: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut source = BufReader::new(source);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        (&mut source).take(max_bytes).read_until(b'\n', &mut line).ok().filter(|count| *count > 0)?;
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
        self.serial += 1;
        // A field `error` that the document came with must not be taken for the program's.
        let own_error = document.take("error");
        document.set(SERIAL, &self.serial.into());
        let answer = self.ask(&mut running, document.to_json(|_| true))?;
        self.has_answered = true;
        let mut annotated = Document::parse(&answer);
        let serial = annotated.as_mut().ok().and_then(|annotated| annotated.take(SERIAL));
        ensure!(serial.is_none_or(|serial| serial == self.serial), "the program's answer is for another document");
        let error = match &mut annotated {
            Ok(annotated) => annotated.take("error"),
            Err(_) => serde_json::from_slice::<Value>(&answer).unwrap_or_default().get("error").cloned(),
        };
        if annotated.is_ok() || error.is_some() {
            self.running = Some(running);
        }
        if let Some(error) = error.filter(|error| !error.is_null()) {
            bail!("the program says {error}");
        }
        *document = annotated.context("the program's answer is not a document")?;
        if let Some(error) = own_error {
            document.set("error", &error);
        }
        Ok(())
    }
}
