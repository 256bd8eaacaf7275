mod broker;
mod browser;
mod cluster;
pub mod s3;
mod server;
mod shell;
mod site;
pub mod web;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

pub use broker::{Broker, free_port};
pub use browser::Browser;
pub use cluster::{Cluster, QUICK_PINGS};
use serde_json::Value;
pub use server::Server;
pub use site::Site;

/// A folder to run the program in, and another for all the state that it keeps.
pub struct Folder {
    work: tempfile::TempDir,
    home: tempfile::TempDir,
    /// For each command that runs in it.
    pub variables: BTreeMap<&'static str, String>,
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub bytes: Vec<u8>,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0, "")
    }

    #[track_caller]
    pub fn exits(self, status: i32, saying: &str) -> Ran {
        assert!(
            self.status == status && self.err.contains(saying),
            "expected {status} and {saying:?}, not {}: {}",
            self.status,
            self.err
        );
        self
    }
}

impl Folder {
    pub fn new() -> Folder {
        let variables = [("PATH", std::env::var("PATH").unwrap())].into();
        Folder { work: tempfile::tempdir().unwrap(), home: tempfile::tempdir().unwrap(), variables }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.work.path().join(name)
    }

    pub fn state(&self) -> PathBuf {
        self.home.path().join("server")
    }

    pub fn await_file(&self, name: &str) {
        await_that(&format!("{name} is written"), || {
            std::fs::read(self.path(name)).is_ok_and(|bytes| bytes.ends_with(b"\n"))
        });
    }

    /// Waits for the end of the process whose id is in this file.
    pub fn await_death(&self, name: &str) {
        let stat = format!("/proc/{}/stat", self.read(name).trim());
        await_that("the process is gone", || {
            std::fs::read_to_string(&stat).ok().is_none_or(|stat| stat.contains(") Z"))
        });
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Gives its stdout. `$EXAMPLES` is the repository's folder of that name.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Running::start(&mut self.shell(script)).finish().ok().out
    }

    pub fn start_shell(&self, script: &str) -> Running {
        Running::start(&mut self.shell(script))
    }

    pub fn example(&self, name: &str, arguments: &str) -> Ran {
        Running::start(&mut self.shell(&format!("$EXAMPLES/{name} {arguments}"))).finish()
    }

    fn shell(&self, script: &str) -> Command {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_anagrammer")).parent().unwrap();
        let mut command = self.prepare(Command::new("sh"));
        command.args(["-ec", script]).env("EXAMPLES", concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
        command.env("PATH", format!("{}:{}", programs.display(), self.variables["PATH"]));
        command
    }

    /// `arguments` is split as a shell would split it. `@HERE` is this folder, which every test host can see.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_anagrammer"));
        let arguments = arguments.replace("@HERE", self.work.path().to_str().unwrap());
        command.args(shlex::split(&arguments).unwrap());
        self.prepare(command)
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.work).stdin(Stdio::null()).envs(&self.variables);
        command
            .env("ANAGRAMMER_STATE", self.state())
            .env("XDG_STATE_HOME", self.home.path())
            .env("TMPDIR", self.home.path());
        // A script that starts the tests in the background makes them ignore Ctrl-C.
        // SAFETY: the hook makes one system call.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).ok().out).unwrap()
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.start(arguments).finish()
    }

    /// Writes `big.txt`, on which a step crawl from "a" takes some seconds. Returns how many words it has.
    pub fn write_big_list(&self) -> usize {
        let mut words = vec![String::new()];
        let mut next = 0;
        while let Some(word) = words.get(next).filter(|word| word.len() < 7).cloned() {
            words.extend((word.chars().last().unwrap_or('a')..='o').map(|letter| format!("{word}{letter}")));
            next += 1;
        }
        self.write("big.txt", words.join("\n"));
        words.len() - 1
    }
}

/// Killed when dropped, so that a failed test leaves nothing behind.
pub struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
    heard: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Running { stderr: BufReader::new(child.stderr.take().unwrap()), child, heard: String::new() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Reads stderr up to the first new line with this text, and gives what it has read.
    #[track_caller]
    pub fn await_line(&mut self, text: &str) -> &str {
        let from = self.heard.len();
        while !self.heard[from..].contains(text) {
            assert!(self.stderr.read_line(&mut self.heard).unwrap() > 0, "it ended without {text:?}: {}", self.heard);
        }
        &self.heard[from..]
    }

    pub fn read_stdout_line(&mut self) -> String {
        let stdout = self.child.stdout.as_mut().unwrap();
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            let mut byte = [0];
            stdout.read_exact(&mut byte).unwrap();
            line.extend(byte);
        }
        String::from_utf8(line).unwrap()
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub fn interrupt(&self) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::INT)
            .unwrap();
    }

    pub fn finish(mut self) -> Ran {
        let mut stdout = self.child.stdout.take().unwrap();
        let mut out = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| stdout.read_to_end(&mut out).unwrap());
            self.stderr.read_to_string(&mut self.heard).unwrap();
        });
        let status = self.child.wait().unwrap();
        Ran {
            // As a shell gives it.
            status: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(),
            out: String::from_utf8_lossy(&out).into(),
            bytes: out,
            err: std::mem::take(&mut self.heard),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

/// For state that announces no event of its own.
#[track_caller]
pub fn await_that(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        pause_since(began);
    }
}

/// A look may start a process, so the longer the wait has been, the fewer there are.
fn pause_since(began: Instant) {
    std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)));
}

/// Returns the status and the body, or `None` if nobody listens.
pub fn http(address: &str, request_line: &str, headers: &str, body: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    write!(
        stream,
        "{request_line} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok()?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).ok()?;
    let reply = String::from_utf8_lossy(&reply);
    Some((reply.get(9..12)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.into()))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
