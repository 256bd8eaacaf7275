//! One attempt at a call, from finding its inputs to its [`Outcome`].

use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anagrammer_proto::call::{Call, Value};
use anagrammer_proto::command::{Channel, CommandResult};
use anagrammer_proto::frame::FrameWriter;
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::time::Time;
use anagrammer_unix::usage::Rusage;
use anyhow::{Context, bail};

use super::idle::Recipe;
use super::interpreter::{Exchange, Interpreter, Watch};
use super::needs::NeedFailed;
use super::{Calls, values};
use crate::generic::attempt::record_usage;
use crate::generic::capture::Capture;
use crate::generic::command::Launch;
use crate::generic::context::MemberContext;
use crate::generic::inputs::Folder;
use crate::generic::process::{self, Cutoff, Leftovers};
use crate::generic::setup::SetupFailed;
use crate::generic::trouble;
use crate::generic::work_folder::WorkFolder;
use crate::memory::Gauge;

/// The frames that an interpreter is sent.
const START: u8 = b'S';
const CALL: u8 = b'C';
/// Those with which it answers.
const RETURNED: u8 = b'R';
const RAISED: u8 = b'E';
const UNSTARTABLE: u8 = b'U';

/// A kind of outcome, which has yet to get its result.
type Ending = fn(Json) -> Outcome;

/// What came of giving an interpreter a frame.
enum Step {
    /// It has answered in this way, and can take another.
    Answered(u8),
    /// It was dead already.
    Undelivered,
    Died,
    /// It was ended, and the attempt ends so.
    CutOff(Ending),
}

/// A call that is being run, and what is known so far of its result.
pub struct CallAttempt<'a> {
    member: MemberContext<'a>,
    calls: &'a Calls,
    recipe: Recipe,
    work_folder: &'a WorkFolder,
    result: CommandResult,
    /// Its stdout and stderr, once it has an interpreter or is about to.
    captures: Option<[Capture<'a>; 2]>,
}

impl<'a> CallAttempt<'a> {
    pub fn new(member: MemberContext<'a>, calls: &'a Calls, recipe: Recipe, work_folder: &'a WorkFolder) -> Self {
        let result = CommandResult { started: Time::now(), ..Default::default() };
        CallAttempt { member, calls, recipe, work_folder, result, captures: None }
    }

    /// Runs the call, and decides who is to blame if that goes wrong.
    pub fn run(mut self) -> Outcome {
        let executed = self.execute();
        let kept = self.keep_output();
        let ending = executed.and_then(|ending| kept.map(|()| ending)).unwrap_or_else(|error| self.blame(&error));
        self.result.ended = Time::now();
        let outcome = ending(Json::of(&self.result));
        if let (Outcome::Succeeded(_), Some(value)) = (&outcome, self.result.returned) {
            self.calls.recent.add(self.member.work.member, value);
        }
        outcome
    }

    fn blame(&mut self, error: &anyhow::Error) -> Ending {
        self.result.error = Some(format!("{error:#}"));
        self.result.returned = None;
        match trouble::of(error) {
            Some(_) => Outcome::HostFault,
            None if self.member.stop.is_asked() => Outcome::Interrupted,
            None if error.is::<SetupFailed>() => Outcome::Unstartable,
            None => Outcome::Failed,
        }
    }

    fn execute(&mut self) -> anyhow::Result<Ending> {
        let work = self.member.work;
        let call: Call = work.item.parse()?;
        let values = match self.calls.recent.resolve(self.member, call.inputs)? {
            Ok(values) => values,
            Err(NeedFailed { error, raised }) => {
                self.result.error = Some(error);
                self.result.returned = raised;
                return Ok(Outcome::Failed);
            }
        };
        loop {
            let warm = self.calls.idle.take(&self.recipe, work.lease);
            let was_warm = warm.is_some();
            let mut interpreter = match warm.map_or_else(|| self.start(), |warm| Ok(Ok(warm)))? {
                Ok(interpreter) => interpreter,
                Err(ending) => return Ok(ending),
            };
            let kind = match self.step(&mut interpreter, CALL, &values, self.member.spec.timeout)? {
                Step::Answered(kind) => kind,
                // It has died while it was idle, which is not this call's fault.
                Step::Undelivered if was_warm => continue,
                Step::Undelivered => bail!("its interpreter ended before its first call"),
                Step::Died => return Ok(Outcome::Failed),
                Step::CutOff(ending) => return Ok(ending),
            };
            self.read_answer(&interpreter)?;
            self.calls.idle.put(interpreter, self.recipe.clone(), work.lease);
            return Ok(match kind {
                RETURNED if self.result.returned.is_some() => Outcome::Succeeded,
                RAISED => Outcome::Failed,
                UNSTARTABLE => Outcome::Unstartable,
                _ => bail!("its interpreter gave no answer that is known"),
            });
        }
    }

    /// Starts an interpreter, and has it get ready. The inner error is how the attempt ends if it does not.
    fn start(&mut self) -> anyhow::Result<Result<Interpreter, Ending>> {
        if let Some(earlier) = self.calls.idle.recent_failure(&self.recipe) {
            self.result = CommandResult { started: self.result.started, ..earlier };
            return Ok(Err(Outcome::Unstartable));
        }
        self.calls.free_gpus(&self.member.work.gpus);
        let mut interpreter = match self.spawn()? {
            Ok(interpreter) => interpreter,
            Err(error) if trouble::of(&error).is_some() => return Err(error),
            Err(error) => {
                self.result.error = Some(format!("{error:#}"));
                return Ok(Err(Outcome::Unstartable));
            }
        };
        let start = self.member.spec.calls.as_ref().map_or(&[][..], |calls| &calls.start);
        match self.step(&mut interpreter, START, start, None)? {
            Step::Answered(RETURNED) => return Ok(Ok(interpreter)),
            Step::Answered(_) => self.read_answer(&interpreter)?,
            Step::CutOff(ending) => return Ok(Err(ending)),
            Step::Died | Step::Undelivered => {
                let status = self.result.exit_status().unwrap_or_default();
                self.result.error = Some(format!("its interpreter ended as it started: {status}"));
            }
        }
        self.calls.idle.note_failure(&self.recipe, &self.result);
        Ok(Err(Outcome::Unstartable))
    }

    /// Makes the interpreter's folder and runs the set-up. The inner error is that of a program which cannot start.
    fn spawn(&mut self) -> anyhow::Result<anyhow::Result<Interpreter>> {
        let member = self.member;
        let mut workspace = self.work_folder.new_workspace(member.cache)?;
        let captures = self.captures(workspace.parent());
        let folder = Folder::stage(member, &mut workspace, captures)?;
        let (socket, stdin) = UnixStream::pair()?;
        let launch = Launch::prepare(member, &folder, &mut workspace)?.with_stdin(stdin.into());
        Ok(launch.start().map(|child| Interpreter::new(child, socket, workspace)))
    }

    fn captures(&mut self, spool_folder: &Path) -> &mut [Capture<'a>; 2] {
        let capture = |channel| Capture::new(self.member, self.result.started, channel, spool_folder);
        self.captures.get_or_insert_with(|| [Channel::Stdout, Channel::Stderr].map(capture))
    }

    /// Sends a frame of these values, and waits for the answer. Without one, the interpreter is ended.
    fn step(
        &mut self,
        interpreter: &mut Interpreter,
        kind: u8,
        values: &[Value],
        timeout: Option<Duration>,
    ) -> anyhow::Result<Step> {
        let MemberContext { work, spec, stop, meter, .. } = self.member;
        let Interpreter { request, held, workspace, .. } = interpreter;
        held.write(self.member, values, &mut FrameWriter::new(request, kind), workspace.path())?;
        let limit_kib = spec.max_mebibytes.map(|limit| (limit * 1024.0) as u64);
        let mut gauge = Gauge::new(meter, work, interpreter.id, interpreter.workspace.result_file(), limit_kib);
        let captures = self.captures(interpreter.workspace.parent());
        let exchange = interpreter.exchange(Watch { timeout, stop, captures, gauge: &mut gauge });
        gauge.stop();
        let exchange = exchange.context("cannot keep the call's output")?;
        let for_memory = self.record_memory(gauge);
        let cutoff = match exchange {
            Exchange::Answered if for_memory.is_none() => {
                return Ok(Step::Answered(interpreter.reply().map_or(0, |reply| reply.kind)));
            }
            Exchange::CutOff(cutoff) => Some(cutoff),
            _ => for_memory,
        };
        self.end(interpreter)?;
        match cutoff {
            None if matches!(exchange, Exchange::Undelivered) => return Ok(Step::Undelivered),
            None => {
                self.result.error = self.result.exit_status().map(|status| format!("its interpreter died: {status}"))
            }
            Some(Cutoff::TimedOut) => self.result.error = timeout.map(|limit| format!("timed out after {limit:?}")),
            Some(Cutoff::Stopped) => return Ok(Step::CutOff(Outcome::Interrupted)),
            Some(Cutoff::Evicted) => return Ok(Step::CutOff(Outcome::OutOfMemory)),
            Some(Cutoff::OverLimit) => {}
        }
        Ok(if cutoff.is_some() { Step::CutOff(Outcome::Failed) } else { Step::Died })
    }

    /// Only a call that was sampled has a peak. The kernel's counts are of all the interpreter's calls, and so are left out.
    fn record_memory(&mut self, gauge: Gauge) -> Option<Cutoff> {
        let measured = gauge.finish(Rusage::default()).filter(|measured| measured.peak_kib > 0)?;
        let cutoff = record_usage(self.member.spec, &mut self.result, measured);
        self.result.cpu_micros = None;
        cutoff
    }

    /// Ends the interpreter if it still runs, takes the last of its output, and records its status.
    fn end(&mut self, interpreter: &mut Interpreter) -> anyhow::Result<()> {
        let stop = self.member.stop;
        let child = interpreter.take_child().context("the interpreter has ended already")?;
        let captures = self.captures(interpreter.workspace.parent());
        let exit = process::supervise(child, Some(Duration::ZERO), Leftovers::Killed, stop, captures, None)?;
        self.result.exit_code = exit.status.code();
        self.result.signal = exit.status.signal();
        Ok(())
    }

    /// An answer has a value if the call returned. Otherwise it has a line about the failure, and perhaps a value.
    fn read_answer(&mut self, interpreter: &Interpreter) -> anyhow::Result<()> {
        let reply = interpreter.reply().context("the interpreter has not answered")?;
        let mut parts = reply.parts();
        // An interpreter that died while it was idle may have left these.
        self.result.exit_code = None;
        self.result.signal = None;
        if reply.kind != RETURNED {
            self.result.error = parts.next().map(|text| String::from_utf8_lossy(text.body).into());
        }
        self.result.returned = parts.next().map(|part| values::take(self.member, part)).transpose()?;
        Ok(())
    }

    fn keep_output(&mut self) -> anyhow::Result<()> {
        let Some(captures) = self.captures.take() else { return Ok(()) };
        let [stdout, stderr] = captures.map(Capture::finish);
        self.result.stdout = stdout?;
        self.result.stderr = stderr?;
        Ok(())
    }
}
