//! Watches a member's process: reads its output, and ends its group on time.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_open, waitid};

use super::capture::Capture;
use super::job_control::{self, JobControl};
use crate::stop::{GRACE, Stop};

/// Output of a member that runs for longer is sent as it comes, so that it can be followed.
const LIVE_AFTER: Duration = Duration::from_millis(200);
const READ_BYTES: usize = 64 << 10;
/// Where no descriptor announces the exit, it is looked for at intervals that grow from the first of these to the second.
const FIRST_LOOK: Duration = Duration::from_micros(100);
const LAST_LOOK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    pub interrupted: bool,
}

/// Returns when the process has ended, whatever its children hold open. They are killed then.
pub fn supervise(
    mut child: Child,
    timeout: Option<Duration>,
    stop: &Stop,
    captures: &mut [Capture; 2],
) -> io::Result<Ending> {
    let group = Pid::from_child(&child);
    let mut watch = Watch {
        group,
        // Linux has these from 5.3 on, unless a container forbids them.
        exit: pidfd_open(group, PidfdFlags::empty()).ok(),
        has_exited: false,
        look_after: LAST_LOOK,
        job_control: JobControl::of(group),
        pipes: [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)],
        captures,
        buffer: Vec::new(),
        ending: Ending::default(),
    };
    let watched = watch.until_exit(timeout, stop);
    // Before it is reaped, so that the group's id cannot have passed to a stranger.
    _ = kill_process_group(group, Signal::KILL);
    _ = child.kill();
    let status = child.wait()?;
    if let Some(job_control) = watch.job_control.take() {
        job_control.end(status.signal());
    }
    watched?;
    watch.drain()?;
    Ok(Ending { exit_code: status.code(), signal: status.signal(), ..watch.ending })
}

struct Watch<'a, 'b> {
    group: Pid,
    /// Readable once the process has exited.
    exit: Option<OwnedFd>,
    has_exited: bool,
    look_after: Duration,
    job_control: Option<JobControl>,
    pipes: [Option<OwnedFd>; 2],
    captures: &'a mut [Capture<'b>; 2],
    buffer: Vec<u8>,
    ending: Ending,
}

impl Watch<'_, '_> {
    fn until_exit(&mut self, timeout: Option<Duration>, stop: &Stop) -> io::Result<()> {
        let began = Instant::now();
        let mut term_at = timeout.and_then(|timeout| began.checked_add(timeout));
        let mut kill_at = None;
        let mut live_at = Some(began + LIVE_AFTER);
        let mut attended_at = began;
        loop {
            let now = Instant::now();
            if let Some(job_control) = self.job_control.as_mut().filter(|_| attended_at + job_control::INTERVAL <= now)
            {
                if job_control.attend() {
                    // Time spent suspended does not count.
                    term_at = term_at.and_then(|at| at.checked_add(now - attended_at));
                }
                attended_at = now;
            }
            let timeout_at = term_at.filter(|_| !self.job_control.as_ref().is_some_and(JobControl::is_suspended));
            if kill_at.is_none() && (stop.is_asked() || timeout_at.is_some_and(|at| at <= now)) {
                self.ending.interrupted = stop.is_asked();
                self.ending.timed_out = !self.ending.interrupted;
                kill_at = Some(now + GRACE);
                _ = kill_process_group(self.group, Signal::TERM);
                // A stopped process would not hear it.
                _ = kill_process_group(self.group, Signal::CONT);
            }
            // After TERM the whole group has the grace period, which shows in the pipes staying open.
            let done = self.has_exited && self.pipes.iter().all(Option::is_none);
            if done || stop.is_urgent() || kill_at.is_some_and(|at| at <= now) {
                return Ok(());
            }
            if live_at.take_if(|at| *at <= now).is_some() {
                self.captures.iter_mut().try_for_each(Capture::go_live)?;
            }
            let look_at = (!self.has_exited && self.exit.is_none()).then(|| now + self.look_after);
            let attend_at = self.job_control.as_ref().map(|_| attended_at + job_control::INTERVAL);
            let deadline = [timeout_at.filter(|_| kill_at.is_none()), kill_at, live_at, look_at, attend_at]
                .into_iter()
                .flatten()
                .min();
            self.await_event(deadline.map(|at| at - now), stop)?;
            if self.has_exited && kill_at.is_none() {
                return Ok(());
            }
        }
    }

    fn await_event(&mut self, patience: Option<Duration>, stop: &Stop) -> io::Result<()> {
        let watched = [
            self.pipes[0].as_ref().map(AsFd::as_fd),
            self.pipes[1].as_ref().map(AsFd::as_fd),
            self.exit.as_ref().filter(|_| !self.has_exited).map(AsFd::as_fd),
            Some(stop.as_fd()),
        ];
        let mut polled: Vec<_> = watched.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
        retry_on_intr(|| poll(&mut polled, patience.as_ref()))?;
        let mut events = polled.iter().map(PollFd::revents);
        let [out, err, ended, stopped] = watched.map(|fd| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty()));
        self.look_after = LAST_LOOK.min(self.look_after * 2);
        for (channel, event) in [out, err].into_iter().enumerate() {
            if event.contains(PollFlags::IN) {
                self.read(channel)?;
            } else if !event.is_empty() {
                self.pipes[channel] = None;
                // Most often the process is about to exit.
                self.look_after = FIRST_LOOK;
            }
        }
        if !stopped.is_empty() {
            stop.acknowledge();
        }
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.has_exited |= match self.exit {
            Some(_) => !ended.is_empty(),
            None => waitid(WaitId::Pid(self.group), peek)?.is_some(),
        };
        Ok(())
    }

    fn read(&mut self, channel: usize) -> io::Result<usize> {
        let Some(pipe) = &self.pipes[channel] else { return Ok(0) };
        self.buffer.clear();
        self.buffer.reserve(READ_BYTES);
        retry_on_intr(|| rustix::io::read(pipe, spare_capacity(&mut self.buffer)))?;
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
