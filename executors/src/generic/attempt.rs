//! One attempt at a member, from fetching its inputs to its [`Outcome`].

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anagrammer_http::retry;
use anagrammer_proto::command::{Channel, CommandResult, CommandSpec, MAX_VALUE_BYTES};
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::time::Time;
use anagrammer_spec::kind::{CONTACT_FILE, ERROR_FILE, KILLED, UNAVAILABLE};
use anagrammer_spec::location::is_uri;
use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal};

use super::capture::Capture;
use super::command::Launch;
use super::context::MemberContext;
use super::given::Given;
use super::inputs::Folder;
use super::own_outputs::{self, OwnOutputs};
use super::process::{self, Cutoff, Exit, Leftovers};
use super::setup::SetupFailed;
use super::trouble::{self, Trouble};
use super::workspace::Workspace;
use super::{kind, orphans, outputs, stdin, value};
use crate::memory::{Gauge, Kill, Measured};

/// How often a start is tried again while the host is out of processes, descriptors or memory.
const START_RETRY_PAUSE: Duration = Duration::from_millis(50);
/// After this long the member goes back to the scheduler.
const START_RETRY_LIMIT: Duration = Duration::from_secs(30);

/// A member that is being run, and what is known so far of its result.
pub struct Attempt<'a> {
    member: MemberContext<'a>,
    /// How many members' processes run, in all of the executor's slots.
    running_processes: &'a AtomicUsize,
    result: CommandResult,
    /// Its stdout and stderr, until they are in the result. A set-up writes there first.
    captures: Option<[Capture<'a>; 2]>,
}

impl<'a> Attempt<'a> {
    pub fn new(member: MemberContext<'a>, running_processes: &'a AtomicUsize) -> Attempt<'a> {
        Attempt {
            member,
            running_processes,
            result: CommandResult { started: Time::now(), slot: member.slot, ..Default::default() },
            captures: None,
        }
    }

    /// Runs the member, and decides who is to blame if that goes wrong.
    pub fn run(mut self, workspace: &mut Workspace) -> Outcome {
        let mut executed = self.execute(workspace);
        if self.member.spec.kind.is_some() {
            let cleaned = kind::clean_up(workspace.path());
            executed = executed.and_then(|outcome| cleaned.map(|()| outcome));
        }
        if let Err(fault) = self.check_workspace(workspace, &executed) {
            return self.fail(Outcome::HostFault, &fault);
        }
        match executed {
            Ok(outcome) => outcome,
            Err(error) if self.is_host_fault(&error) => self.fail(Outcome::HostFault, &error),
            Err(error) if self.member.stop.is_asked() => self.fail(Outcome::Interrupted, &error),
            Err(error) if error.is::<SetupFailed>() => self.fail(Outcome::Unstartable, &error),
            Err(error) => self.fail(Outcome::Failed, &error),
        }
    }

    /// Ends the attempt with this kind of outcome, and with the error as its reason.
    pub fn fail(&mut self, outcome: fn(Json) -> Outcome, error: &anyhow::Error) -> Outcome {
        self.result.error = Some(format!("{error:#}"));
        if let Some([_, stderr]) = self.captures.take() {
            self.result.stderr = stderr.finish().unwrap_or_default();
        }
        if self.result.ended == Time::default() {
            self.result.ended = Time::now();
        }
        outcome(Json::of(&self.result))
    }

    fn execute(&mut self, workspace: &mut Workspace) -> anyhow::Result<Outcome> {
        let captures = [Channel::Stdout, Channel::Stderr]
            .map(|channel| Capture::new(self.member, self.result.started, channel, workspace.parent()));
        let mut given = Given::before_staging(self.member);
        let folder = Folder::stage(self.member, workspace, self.captures.insert(captures))?;
        let own_outputs = OwnOutputs::of(self.member, &folder);
        own_outputs.as_ref().map_or(Ok(()), |outputs| outputs.clear(self.member.spec))?;
        given.on_staged(self.member, &folder);
        let outcome = self.execute_in(&folder, given, workspace);
        match own_outputs {
            Some(outputs) if matches!(outcome, Ok(Outcome::Succeeded(_))) => outputs.on_success(&self.result.files),
            Some(outputs) => outputs.on_failure()?,
            None => {}
        }
        outcome
    }

    fn execute_in(&mut self, folder: &Folder, given: Given, workspace: &mut Workspace) -> anyhow::Result<Outcome> {
        let MemberContext { spec, server, .. } = self.member;
        if spec.kind.as_ref().is_some_and(|kind| kind.is_service || kind.is_workload) {
            server.keep_informed(workspace.file(CONTACT_FILE))?;
        }
        let launch = Launch::prepare(self.member, folder, workspace)?;
        let block = spec.pipe.then(|| stdin::fetch(self.member, workspace.parent())).transpose()?;
        let began = Instant::now();
        let mut child = match self.start(&launch) {
            Ok(child) => child,
            Err(error) if trouble::of(&error).is_none() && launch.may_start_elsewhere(&error) => {
                return Ok(self.fail(Outcome::Unstartable, &error));
            }
            Err(error) => return Err(error),
        };
        let writer = block.map(|block| stdin::Writer::start(block, &mut child));
        let cutoff = self.wait(child, began, workspace)?;
        if let Some(writer) = writer {
            writer?.check()?;
        }
        match cutoff {
            Some(Cutoff::Stopped) => return Ok(Outcome::Interrupted(Json::of(&self.result))),
            Some(Cutoff::Evicted) => return Ok(Outcome::OutOfMemory(Json::of(&self.result))),
            Some(Cutoff::TimedOut | Cutoff::OverLimit) | None => {}
        }
        if spec.kind.is_some() && cutoff.is_none() {
            self.result.error = fs::read_to_string(workspace.file(ERROR_FILE)).ok().filter(|why| !why.is_empty());
            if let Some(outcome) = special_outcome_of_kind(&self.result) {
                return Ok(outcome);
            }
        }
        self.result.error = self.result.error.take().or_else(|| launch.advice(self.result.exit_code));
        let mut succeeded = cutoff.is_none() && self.result.exit_code == Some(0);
        if succeeded && spec.race && self.result.stdout.is_empty() {
            self.result.error = Some("it printed nothing".into());
            succeeded = false;
        }
        self.send_value(workspace)?;
        let returned = outputs::send(self.member, folder, workspace, succeeded)?;
        self.result.files = returned.files;
        self.result.contents = returned.contents;
        if succeeded {
            folder.note_written(self.member, &self.result.files);
            given.record(self.member, &mut self.result);
        } else if spec.is_step && spec.cwd.is_some() {
            self.result.files.clear();
            self.result.contents = None;
        } else if spec.is_step && !spec.outputs.is_empty() {
            own_outputs::return_aside(&mut self.result.files);
        }
        let result = Json::of(&self.result);
        Ok(if succeeded { Outcome::Succeeded(result) } else { Outcome::Failed(result) })
    }

    /// Starts the process. At one of the host's limits it waits, while other members run that may free something.
    fn start(&self, launch: &Launch) -> anyhow::Result<Child> {
        let began = Instant::now();
        let next_pause = |error: &anyhow::Error| {
            let may_wait = self.running_processes.load(Ordering::Relaxed) > 0 && began.elapsed() < START_RETRY_LIMIT;
            (may_wait && trouble::of(error) == Some(Trouble::Limit)).then_some(START_RETRY_PAUSE)
        };
        retry::blocking(|| launch.start(), next_pause, || self.member.stop.is_asked())
    }

    /// Waits for the process, and records its status and what it printed. Says why it was ended early, if it was.
    fn wait(&mut self, child: Child, began: Instant, workspace: &mut Workspace) -> anyhow::Result<Option<Cutoff>> {
        let MemberContext { work, spec, stop, meter, .. } = self.member;
        let pid = Pid::from_child(&child);
        let limit_kib = spec.max_mebibytes.map(|limit| (limit * 1024.0) as u64);
        let mut gauge = Gauge::new(meter, work, pid, workspace.result_file(), limit_kib);
        let mut captures = self.captures.take().context("the member has run already")?;
        self.running_processes.fetch_add(1, Ordering::Relaxed);
        let exit = process::supervise(child, spec.timeout, Leftovers::of(spec), stop, &mut captures, Some(&mut gauge));
        self.running_processes.fetch_sub(1, Ordering::Relaxed);
        if spec.cwd.is_none() && orphans::may_exist(pid, began.elapsed()) {
            workspace.mark_dirty();
        }
        let Exit { status, cutoff, rusage } = exit.context("cannot keep the job's output")?;
        self.result.ended = Time::now();
        self.result.exit_code = status.code();
        self.result.signal = status.signal();
        let for_memory = gauge.finish(rusage).and_then(|measured| record_usage(spec, &mut self.result, measured));
        if cutoff == Some(Cutoff::TimedOut) {
            self.result.error = spec.timeout.map(|limit| format!("timed out after {limit:?}"));
        }
        let [stdout, stderr] = captures.map(Capture::finish);
        self.result.stdout = stdout?;
        self.result.stderr = stderr?;
        Ok(cutoff.or(for_memory))
    }

    /// Checks and sends the JSON that the member has written to `$ANAGRAMMER_RESULT`, if any.
    fn send_value(&mut self, workspace: &mut Workspace) -> anyhow::Result<()> {
        let file = match File::open(workspace.result_file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file.context("cannot read the job's result")?,
        };
        workspace.mark_dirty();
        let mut written = Vec::new();
        file.take(MAX_VALUE_BYTES + 1).read_to_end(&mut written)?;
        ensure!(written.len() as u64 <= MAX_VALUE_BYTES, "the job's result is over {} MiB", MAX_VALUE_BYTES >> 20);
        let mut capture = Capture::new(self.member, self.result.started, Channel::Value, workspace.parent());
        capture.write(&value::normalize(&written)?)?;
        self.result.value = capture.finish()?;
        Ok(())
    }

    /// Fails if the state of the workspace could explain how the attempt went, so that the outcome cannot be trusted.
    fn check_workspace(&self, workspace: &Workspace, executed: &anyhow::Result<Outcome>) -> anyhow::Result<()> {
        let ran_there = self.member.spec.cwd.is_none() || self.member.spec.kind.is_some();
        match executed {
            Ok(Outcome::Interrupted(_) | Outcome::HostFault(_) | Outcome::OutOfMemory(_)) => Ok(()),
            Ok(Outcome::Succeeded(_)) if !ran_there => Ok(()),
            // What it made may have gone with its folder.
            Ok(Outcome::Succeeded(_)) => workspace.check_presence(),
            Ok(_) if !ran_there => workspace.check_presence(),
            Ok(_) | Err(_) => workspace.check_health(),
        }
    }

    fn is_host_fault(&self, error: &anyhow::Error) -> bool {
        let spec = self.member.spec;
        match trouble::of(error) {
            // A full or read-only disk at the user's own target is the same from every host.
            Some(Trouble::Disk) => {
                let wrote_to_target = self.result.exit_code == Some(0) && spec.outputs.iter().any(|out| is_uri(out));
                !(spec.local && wrote_to_target)
            }
            Some(Trouble::Limit) => true,
            None => false,
        }
    }
}

/// Records what a member has used. Says why it was killed for memory, if it was.
pub fn record_usage(
    spec: &CommandSpec,
    result: &mut CommandResult,
    Measured { cpu, peak_kib, killed }: Measured,
) -> Option<Cutoff> {
    result.cpu_micros = Some(cpu.as_micros() as u64);
    result.peak_kib = Some(peak_kib);
    match killed? {
        Kill::Evicted(reason) => {
            result.error = Some(reason);
            Some(Cutoff::Evicted)
        }
        Kill::OverLimit => {
            let used = result.peak_mib()?;
            let limit = spec.max_mebibytes?;
            result.error = Some(format!("it used {used} MiB of memory, over its --max-mem of {limit} MiB"));
            Some(Cutoff::OverLimit)
        }
    }
}

/// The outcome of a job kind whose exit status says that it neither succeeded nor failed.
fn special_outcome_of_kind(result: &CommandResult) -> Option<Outcome> {
    let code = result.exit_code.and_then(|code| u8::try_from(code).ok());
    match (code, result.signal.and_then(Signal::from_named_raw)) {
        (Some(KILLED), _) | (_, Some(Signal::KILL | Signal::TERM)) => Some(Outcome::Interrupted(Json::of(result))),
        (Some(UNAVAILABLE), _) => Some(Outcome::Unstartable(Json::of(result))),
        (Some(trouble::EXIT_CODE), _) => Some(Outcome::HostFault(Json::of(result))),
        _ => None,
    }
}
