//! Passes each document, as a line of JSON, through a program that keeps running.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::time::Duration;

use anagrammer_proto::units::parse_duration;
use anagrammer_unix::say;
use anyhow::{Context, bail, ensure};

use parking_lot::Mutex;

use super::Annotator;
use crate::config::Class;
use crate::document::Document;

const MAX_LINE_BYTES: u64 = 100 << 20;
/// A program that passes this field on cannot get out of step unnoticed.
const SERIAL: &str = "anagrammerSerial";

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "Program",
    keys: &["command", "files", "timeout"],
    build: |params| {
        let mut command = params.list("command");
        ensure!(!command.is_empty(), "it needs a command");
        let is_own_file = |word: &&str| !word.starts_with('/') && params.here(word).is_file();
        let named = Vec::from_iter(
            command.iter().flat_map(|part| part.split_whitespace()).filter(is_own_file).map(String::from),
        );
        params.list("files").iter().chain(&named).for_each(|file| _ = params.travelling(file));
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
    fn spawn(&self) -> anyhow::Result<Running> {
        let name = &self.command[0];
        let mut command = Command::new(if name.contains('/') { self.folder.join(name) } else { name.into() });
        command
            .args(&self.command[1..])
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if self.folder.is_dir() {
            command.current_dir(&self.folder);
        }
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both are piped")
        };
        let ((questions, asked), (answer, answers)) = (channel::<Vec<u8>>(), sync_channel(1));
        std::thread::spawn(move || asked.iter().try_for_each(|line| stdin.write_all(&line)));
        std::thread::spawn(move || {
            let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
            while (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                let whole = std::mem::take(&mut line);
                if !whole.trim_ascii().is_empty() && answer.send(whole).is_err() {
                    break;
                }
            }
        });
        let (complaint, stderr) = (Arc::<Mutex<String>>::default(), child.stderr.take().expect("it is piped"));
        let last = complaint.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                say!("{line}");
                *last.lock() = format!(": {line:.300}");
            }
        });
        Ok(Running { child, questions, answers, complaint })
    }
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
                ensure!(
                    !is_missing,
                    anagrammer_proto::kind::Unavailable(format!(
                        "cannot start {}",
                        self.command[self.command.len() - 1]
                    ))
                );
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
