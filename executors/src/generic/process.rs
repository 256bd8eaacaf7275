//! Watches a member's process: reads its output, and ends its process group on time.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use anagrammer_proto::command::CommandSpec;
use anagrammer_unix::processes::peek;
use anagrammer_unix::usage::{self, Rusage};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::pipe::fcntl_setpipe_size;
use rustix::process::{Pid, PidfdFlags, Signal, WaitIdOptions, kill_process_group, pidfd_open};

use super::capture::Capture;
use super::job_control::JobControl;
use crate::memory::Gauge;
use crate::stop::{GRACE, Stop};

/// Output of a member that runs for longer is sent as it comes, so that it can be followed.
pub const LIVE_AFTER: Duration = Duration::from_millis(200);
/// What a pipe holds at first.
const PIPE_BYTES: usize = 64 << 10;
/// What it is made to hold once its member has filled it. Linux allows each user's pipes 64 MiB in all.
const LARGE_PIPE_BYTES: usize = 256 << 10;
/// Long enough for the last lines of `>(program)`, and short enough for `program &`.
const LATE_OUTPUT_WAIT: Duration = Duration::from_millis(250);
/// Without a pidfd, the exit is polled for at intervals that grow from the first of these to the second.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Why a process was told to end.
#[derive(Clone, Copy, PartialEq)]
pub enum Cutoff {
    TimedOut,
    Stopped,
    /// It passed its job's limit on memory.
    OverLimit,
    /// Its host was short of memory.
    Evicted,
}

/// How a process ended.
pub struct Exit {
    pub status: ExitStatus,
    pub cutoff: Option<Cutoff>,
    pub rusage: Rusage,
}

/// What becomes of the processes that a member leaves running when it ends by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Leftovers {
    Killed,
    /// They go on. Those that have its stdout or stderr are waited for, but not for longer than this.
    Kept(Duration),
}

impl Leftovers {
    pub fn of(spec: &CommandSpec) -> Leftovers {
        match (spec.keep_background, &spec.cwd) {
            (false, _) => Leftovers::Killed,
            (true, Some(_)) => Leftovers::Kept(LATE_OUTPUT_WAIT),
            // A fresh folder's files are sent back at the end, so they must be whole by then.
            (true, None) => Leftovers::Kept(Duration::MAX),
        }
    }
}

/// Copies the process's stdout and stderr to `captures` until it has ended, and then deals with the rest of its group.
///
/// At its timeout, or on `stop`, the group gets TERM, and KILL after a grace period.
pub fn supervise(
    mut child: Child,
    timeout: Option<Duration>,
    leftovers: Leftovers,
    stop: &Stop,
    captures: &mut [Capture; 2],
    mut gauge: Option<&mut Gauge>,
) -> io::Result<Exit> {
    let group = Pid::from_child(&child);
    let mut watch = Watch {
        group,
        // Linux has these from 5.3 on, unless a container forbids them.
        pidfd: pidfd_open(group, PidfdFlags::empty()).ok(),
        has_exited: false,
        poll_interval: MAX_POLL_INTERVAL,
        job_control: JobControl::of(group),
        pipes: [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)],
        captures,
        buffer: Vec::new(),
    };
    let watched = watch.until_exit(timeout, leftovers, stop, gauge.as_deref_mut());
    if let Some(gauge) = gauge {
        gauge.stop();
    }
    if leftovers == Leftovers::Killed || !matches!(watched, Ok(None)) || stop.is_asked() {
        // Before it is reaped, so that the group's id cannot have passed to a stranger.
        _ = kill_process_group(group, Signal::KILL);
    }
    _ = child.kill();
    let (status, rusage) = usage::reap(child)?;
    if let Some(terminal) = watch.job_control.take().and_then(|job_control| job_control.terminal) {
        terminal.end(status.signal());
    }
    let cutoff = watched?;
    watch.drain()?;
    Ok(Exit { status, cutoff, rusage })
}

struct Watch<'a, 'b> {
    group: Pid,
    /// Readable once the process has exited.
    pidfd: Option<OwnedFd>,
    has_exited: bool,
    poll_interval: Duration,
    job_control: Option<JobControl>,
    /// Stdout and stderr, until each is closed.
    pipes: [Option<OwnedFd>; 2],
    captures: &'a mut [Capture<'b>; 2],
    buffer: Vec<u8>,
}

impl Watch<'_, '_> {
    fn until_exit(
        &mut self,
        timeout: Option<Duration>,
        leftovers: Leftovers,
        stop: &Stop,
        mut gauge: Option<&mut Gauge>,
    ) -> io::Result<Option<Cutoff>> {
        let began = Instant::now();
        let mut live_at = Some(began + LIVE_AFTER);
        let mut kill_at = None;
        let mut leave_at = None;
        let mut cutoff = None;
        loop {
            let now = Instant::now();
            let mut timeout_at = timeout.filter(|_| cutoff.is_none()).and_then(|timeout| began.checked_add(timeout));
            if let Some(job_control) = &mut self.job_control {
                job_control.tick(now);
                timeout_at = timeout_at.and_then(|at| job_control.postpone(at));
            }
            if cutoff.is_none() && (stop.is_asked() || timeout_at.is_some_and(|at| at <= now)) {
                cutoff = Some(if stop.is_asked() { Cutoff::Stopped } else { Cutoff::TimedOut });
                kill_at = Some(now + GRACE);
                _ = kill_process_group(self.group, Signal::TERM);
                // A stopped process would not hear it.
                _ = kill_process_group(self.group, Signal::CONT);
            }
            // After TERM the whole group has the grace period, which shows in the pipes staying open.
            let is_group_gone = self.has_exited && self.pipes.iter().all(Option::is_none);
            if is_group_gone || stop.is_urgent() || kill_at.is_some_and(|at| at <= now) {
                return Ok(cutoff);
            }
            if let Some(gauge) = &mut gauge {
                gauge.tick(now);
            }
            if live_at.take_if(|at| *at <= now).is_some() {
                if gauge.as_deref().is_some_and(|gauge| gauge.is_at_risk(now - began)) {
                    live_at = Some(now + LIVE_AFTER);
                } else {
                    self.captures.iter_mut().try_for_each(Capture::go_live)?;
                }
            }
            let sample_at = gauge.as_deref().and_then(Gauge::deadline);
            let poll_at = (!self.has_exited && self.pidfd.is_none()).then(|| now + self.poll_interval);
            let tick_at = self.job_control.as_ref().map(JobControl::deadline);
            let deadline =
                [kill_at.or(timeout_at), live_at, sample_at, poll_at, tick_at, leave_at.filter(|_| cutoff.is_none())]
                    .into_iter()
                    .flatten()
                    .min();
            self.wait_for_event(deadline.map(|at| at - now), stop)?;
            if self.has_exited && cutoff.is_none() {
                let Leftovers::Kept(wait) = leftovers else { return Ok(None) };
                let now = Instant::now();
                leave_at = leave_at.or(now.checked_add(wait));
                if leave_at.is_some_and(|at| at <= now) {
                    return Ok(None);
                }
            }
        }
    }

    /// Waits for output, the exit or a stop, and takes note of whichever came.
    fn wait_for_event(&mut self, timeout: Option<Duration>, stop: &Stop) -> io::Result<()> {
        let watched = [
            self.pipes[0].as_ref().map(AsFd::as_fd),
            self.pipes[1].as_ref().map(AsFd::as_fd),
            self.pidfd.as_ref().filter(|_| !self.has_exited).map(AsFd::as_fd),
            Some(stop.as_fd()),
        ];
        let mut polled: Vec<_> = watched.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
        let mut events = polled.iter().map(PollFd::revents);
        let [out, err, ended, stopped] = watched.map(|fd| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty()));
        self.poll_interval = MAX_POLL_INTERVAL.min(self.poll_interval * 2);
        for (channel, event) in [out, err].into_iter().enumerate() {
            if event.contains(PollFlags::IN) {
                self.read(channel)?;
            } else if !event.is_empty() {
                self.pipes[channel] = None;
                // Most often the process is about to exit.
                self.poll_interval = MIN_POLL_INTERVAL;
            }
        }
        if !stopped.is_empty() {
            stop.acknowledge();
        }
        self.has_exited |= match self.pidfd {
            Some(_) => !ended.is_empty(),
            None => peek(self.group, WaitIdOptions::EXITED)?.is_some(),
        };
        Ok(())
    }

    fn read(&mut self, channel: usize) -> io::Result<usize> {
        let Some(pipe) = &self.pipes[channel] else { return Ok(0) };
        self.buffer.clear();
        self.buffer.reserve(PIPE_BYTES);
        let count = retry_on_intr(|| rustix::io::read(pipe, spare_capacity(&mut self.buffer)))?;
        if count >= PIPE_BYTES && self.buffer.capacity() < LARGE_PIPE_BYTES {
            _ = fcntl_setpipe_size(pipe, LARGE_PIPE_BYTES);
            self.buffer.reserve_exact(LARGE_PIPE_BYTES - count);
        }
        self.captures[channel].write(&self.buffer)?;
        Ok(self.buffer.len())
    }

    /// Takes what is in the pipes now, and does not wait for their ends.
    fn drain(&mut self) -> io::Result<()> {
        for channel in 0..2 {
            let mut waiting = self.pipes[channel].as_ref().map_or(Ok(0), ioctl_fionread)? as usize;
            while waiting > 0 {
                waiting = waiting.saturating_sub(self.read(channel)?.max(1));
            }
        }
        Ok(())
    }
}
