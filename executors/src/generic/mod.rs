//! The generic executor's runner: one command, with its files and its output.

mod capture;
mod command;
mod gather;
mod given;
mod inputs;
mod job_control;
mod kind;
mod ledger;
mod outputs;
mod process;
mod prompt;
mod scratch;
mod server;
mod slot;
mod stragglers;
pub mod trouble;
mod workspace;

use std::io::Read;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anagrammer_proto::command::{Channel, CommandResult, CommandSpec, MAX_VALUE_BYTES};
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::lease::Contact;
use anagrammer_proto::time::Time;
use anagrammer_spec::kind::{CONTACT_FILE, ERROR_FILE, KILLED, UNAVAILABLE};
use anagrammer_spec::location::is_uri;
use anagrammer_transfer::Cache;
use anagrammer_unix::umask;
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustix::process::Pid;

use self::capture::Capture;
use self::inputs::Folder;
pub(crate) use self::job_control::attach;
pub use self::ledger::sweep;
use self::process::Ending;
use self::scratch::Scratch;
pub(crate) use self::scratch::is_mark_of;
use self::server::Server;
use self::slot::Slot;
use self::trouble::Trouble;
use self::workspace::Workspace;
use crate::lease_loop::Work;
use crate::{Runner, Stop};

/// How often a member that a limit holds back tries again to start.
const CROWDED_PAUSE: Duration = Duration::from_millis(50);
/// After this long it goes back to the scheduler.
const CROWDED_LIMIT: Duration = Duration::from_secs(30);

/// Runs commands and kinds.
pub struct Generic {
    server: Arc<Server>,
    cache: Cache,
    scratch: Scratch,
    idle_slots: Mutex<Vec<Slot>>,
    /// How many members' processes run.
    running: AtomicUsize,
}

/// What the steps before and after a member's process all need.
struct Running<'a> {
    work: &'a Work,
    spec: &'a CommandSpec,
    server: &'a Server,
    stop: &'a Stop,
}

impl Running<'_> {
    fn expand(&self, template: &str) -> String {
        anagrammer_spec::command::fill_in(&self.spec, template, &self.work.item)
    }
}

/// How an attempt ended, short of an error.
enum Verdict {
    Succeeded,
    Failed,
    Interrupted,
    /// This host lacks the program or the folder.
    Unstartable,
    HostFault,
}

impl Generic {
    /// Members' folders go under `work_folder`. A user's executors on one host share the cache under `cache_folder`.
    pub fn new(work_folder: PathBuf, cache_folder: PathBuf) -> Generic {
        Generic {
            server: Arc::default(),
            cache: Cache::new(cache_folder),
            scratch: Scratch::new(work_folder),
            idle_slots: Mutex::default(),
            running: AtomicUsize::new(0),
        }
    }

    /// Removes the members' folders. Slot threads may outlive the last job, so dropping would be too late.
    pub fn clean_up(&self) {
        self.scratch.clear_away();
    }

    /// Runs the member in a workspace, and tells the host's faults from the member's.
    fn run_in(&self, slot: &mut Slot, work: &Work, stop: &Stop, result: &mut CommandResult) -> anyhow::Result<Verdict> {
        let spec = slot.spec(work)?;
        let member = Running { work, spec: &spec, server: &self.server, stop };
        umask::set_for_thread(spec.umask);
        let mut workspace = match slot.workspace(&spec, || self.scratch.folder(&self.cache)) {
            Ok(workspace) => workspace,
            Err(error) => {
                result.error = Some(format!("cannot make a folder in {}: {error}", self.scratch.parent.display()));
                return Ok(Verdict::HostFault);
            }
        };
        let attempt = self.attempt(&member, &mut workspace, result);
        let cleaned = if spec.kind.is_some() { kind::clean_up(workspace.path()) } else { Ok(()) };
        let attempt = attempt.and_then(|verdict| cleaned.map(|()| verdict));
        let works_there = spec.cwd.is_none() || spec.kind.is_some();
        let fault = match &attempt {
            Ok(Verdict::Interrupted | Verdict::HostFault) => None,
            Ok(Verdict::Succeeded) if !works_there => None,
            // What it made may have gone with its folder.
            Ok(Verdict::Succeeded) => workspace.check_presence().err(),
            Ok(_) if !works_there => workspace.check_presence().err(),
            Ok(_) | Err(_) => workspace.check_health().err(),
        };
        if matches!(attempt, Ok(Verdict::Succeeded)) {
            slot.keep(workspace);
        }
        // A full or read-only disk at the user's own target is the same from every host.
        let may_be_at_target = spec.local && result.exit_code == Some(0) && spec.outputs.iter().any(|out| is_uri(out));
        match (attempt, fault) {
            (_, Some(fault)) => {
                result.error = Some(format!("{fault:#}"));
                Ok(Verdict::HostFault)
            }
            (Err(error), None) => match trouble::of(&error) {
                Some(Trouble::Disk) if may_be_at_target => Err(error),
                Some(_) => {
                    result.error = Some(format!("{error:#}"));
                    Ok(Verdict::HostFault)
                }
                None => Err(error),
            },
            (verdict, None) => verdict,
        }
    }

    fn attempt(
        &self,
        member: &Running,
        workspace: &mut Workspace,
        result: &mut CommandResult,
    ) -> anyhow::Result<Verdict> {
        let Running { work, spec, stop, .. } = *member;
        let folder = Folder::stage(member, workspace, &self.cache)?;
        if spec.kind.as_ref().is_some_and(|kind| kind.is_service) {
            self.server.keep_informed(workspace.file(CONTACT_FILE))?;
        }
        let launch = command::Launch::prepare(work, spec, &folder.path, workspace, &self.cache)?;
        let began = Instant::now();
        let child = match self.start(&launch, stop) {
            Ok(child) => child,
            Err(error) if trouble::of(&error).is_none() && launch.may_start_elsewhere(&error) => {
                result.error = Some(format!("{error:#}"));
                return Ok(Verdict::Unstartable);
            }
            Err(error) => return Err(error),
        };
        let id = Pid::from_child(&child);
        let started = result.started;
        let scratch = workspace.parent().to_path_buf();
        let capture = |channel, limit| Capture::new(&self.server, work.member, started, channel, limit, &scratch);
        let mut captures = [Channel::Stdout, Channel::Stderr].map(|channel| capture(channel, spec.output_limit));
        self.running.fetch_add(1, Ordering::Relaxed);
        let ending = process::supervise(child, spec.timeout, stop, &mut captures);
        self.running.fetch_sub(1, Ordering::Relaxed);
        if workspace.has_fresh_folder() && !stragglers::has_none(id, began.elapsed()) {
            workspace.mark_dirty();
        }
        let ending = ending.context("cannot keep the job's output")?;
        result.ended = Time::now();
        result.exit_code = ending.exit_code;
        result.signal = ending.signal;
        result.error = spec.timeout.filter(|_| ending.timed_out).map(|limit| format!("timed out after {limit:?}"));
        let [stdout, stderr] = captures.map(|capture| capture.finish(stop));
        result.stdout = stdout?;
        result.stderr = stderr?;
        let verdict = judge(&ending, spec, workspace, result);
        if let Verdict::Succeeded | Verdict::Failed = verdict {
            if let Some(value) = take_value(workspace)? {
                let mut capture = capture(Channel::Value, None);
                capture.write(&value)?;
                result.value = capture.finish(stop)?;
            }
            result.files = outputs::hand_over(member, &folder, workspace, matches!(verdict, Verdict::Succeeded))?;
        }
        Ok(verdict)
    }

    /// At a limit, it waits while other members run that may free something.
    fn start(&self, launch: &command::Launch, stop: &Stop) -> anyhow::Result<Child> {
        let began = Instant::now();
        loop {
            let may_wait = self.running.load(Ordering::Relaxed) > 0 && began.elapsed() < CROWDED_LIMIT;
            match launch.start() {
                Err(error) if trouble::of(&error) == Some(Trouble::Limit) && may_wait && !stop.is_asked() => {
                    std::thread::sleep(CROWDED_PAUSE);
                }
                settled => return settled,
            }
        }
    }
}

impl Runner for Generic {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let mut slot = self.idle_slots.lock().pop().unwrap_or_default();
        let mut result = CommandResult { started: Time::now(), ..CommandResult::default() };
        let verdict = self.run_in(&mut slot, work, stop, &mut result).unwrap_or_else(|error| {
            result.error = Some(format!("{error:#}"));
            if stop.is_asked() { Verdict::Interrupted } else { Verdict::Failed }
        });
        self.idle_slots.lock().push(slot);
        if result.ended == Time::default() {
            result.ended = Time::now();
        }
        let result = Json::of(&result);
        Ok(match verdict {
            Verdict::Succeeded => Outcome::Succeeded(result),
            Verdict::Failed => Outcome::Failed(result),
            Verdict::Interrupted => Outcome::Interrupted(result),
            Verdict::Unstartable => Outcome::Unstartable(result),
            Verdict::HostFault => Outcome::HostFault(result),
        })
    }

    fn set_contact(&self, contact: Contact) {
        self.server.set_contact(contact);
    }
}

/// What the end of a member's process means. Where its status does not say why, `result` gets the reason.
fn judge(ending: &Ending, spec: &CommandSpec, workspace: &Workspace, result: &mut CommandResult) -> Verdict {
    if ending.interrupted {
        return Verdict::Interrupted;
    }
    if ending.timed_out {
        return Verdict::Failed;
    }
    if spec.kind.is_some() {
        result.error = std::fs::read_to_string(workspace.file(ERROR_FILE)).ok().filter(|why| !why.is_empty());
        match (ending.exit_code.and_then(|code| u8::try_from(code).ok()), ending.signal) {
            (Some(KILLED), _) | (_, Some(9 | 15)) => return Verdict::Interrupted,
            (Some(UNAVAILABLE), _) => return Verdict::Unstartable,
            (Some(trouble::EXIT_CODE), _) => return Verdict::HostFault,
            _ => {}
        }
    }
    match ending.exit_code {
        Some(0) if spec.race && result.stdout.is_empty() => {
            result.error = Some("it printed nothing".into());
            Verdict::Failed
        }
        Some(0) => Verdict::Succeeded,
        _ => Verdict::Failed,
    }
}

fn take_value(workspace: &mut Workspace) -> anyhow::Result<Option<Vec<u8>>> {
    let file = match std::fs::File::open(workspace.result_file()) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        file => file.context("cannot read the job's result")?,
    };
    workspace.mark_dirty();
    let mut value = Vec::new();
    file.take(MAX_VALUE_BYTES + 1).read_to_end(&mut value)?;
    ensure!(value.len() as u64 <= MAX_VALUE_BYTES, "the job's result is over {} MiB", MAX_VALUE_BYTES >> 20);
    let value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value).trim_ascii();
    if !value.is_empty() {
        Json::from_bytes(value).context("the job's result is not JSON")?;
    }
    Ok(Some(value.to_vec()))
}
