//! Watches a member's process: reads its output, and ends its group on time.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::capture::Capture;
use crate::Stop;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(5);
/// Output of a member that runs for longer is sent as it comes, so that it can be followed.
const LIVE_AFTER: Duration = Duration::from_millis(200);
const READ_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    pub interrupted: bool,
    /// It ran in a race, and printed nothing.
    pub is_silent: bool,
}

impl Ending {
    pub fn succeeded(&self) -> bool {
        self.exit_code == Some(0) && !(self.timed_out || self.interrupted || self.is_silent)
    }
}

/// Returns when the process has ended, whatever its children hold open. They are killed then.
pub fn supervise(
    mut child: Child,
    timeout: Option<Duration>,
    stop: &Stop,
    captures: &mut [Capture; 2],
) -> io::Result<Ending> {
    let mut watch = Watch {
        group: Pid::from_child(&child),
        pipes: [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)],
        captures,
        buffer: Vec::new(),
        ending: Ending::default(),
    };
    let watched = watch.until_exit(timeout, stop);
    // Before it is reaped, so that the group's id cannot have passed to a stranger.
    _ = kill_process_group(watch.group, Signal::KILL);
    _ = child.kill();
    let status = child.wait()?;
    watched?;
    watch.drain()?;
    Ok(Ending { exit_code: status.code(), signal: status.signal(), ..watch.ending })
}

struct Watch<'a, 'b> {
    group: Pid,
    pipes: [Option<OwnedFd>; 2],
    captures: &'a mut [Capture<'b>; 2],
    buffer: Vec<u8>,
    ending: Ending,
}

impl Watch<'_, '_> {
    fn until_exit(&mut self, timeout: Option<Duration>, stop: &Stop) -> io::Result<()> {
        let exit = pidfd_open(self.group, PidfdFlags::empty())?;
        let began = Instant::now();
        let (mut term_at, mut kill_at, mut live_at) =
            (timeout.and_then(|t| began.checked_add(t)), None, Some(began + LIVE_AFTER));
        let (mut terminated, mut exited) = (false, false);
        loop {
            let now = Instant::now();
            if !terminated && (stop.is_asked() || term_at.is_some_and(|at| at <= now)) {
                (self.ending.interrupted, self.ending.timed_out) = (stop.is_asked(), !stop.is_asked());
                (terminated, term_at, kill_at) = (true, None, Some(now + GRACE));
                _ = kill_process_group(self.group, Signal::TERM);
            }
            // After TERM the whole group has the grace period, which shows in the pipes staying open.
            let done = exited && self.pipes.iter().all(Option::is_none);
            if done || stop.is_urgent() || kill_at.is_some_and(|at| at <= now) {
                return Ok(());
            }
            if live_at.take_if(|at| *at <= now).is_some() {
                self.captures.iter_mut().try_for_each(Capture::go_live)?;
            }
            let watched = [
                self.pipes[0].as_ref().map(AsFd::as_fd),
                self.pipes[1].as_ref().map(AsFd::as_fd),
                (!exited).then(|| exit.as_fd()),
                Some(stop.as_fd()),
            ];
            let mut polled: Vec<_> = watched.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
            let wait = [term_at, kill_at, live_at]
                .into_iter()
                .flatten()
                .min()
                .and_then(|at| Timespec::try_from(at - now).ok());
            retry_on_intr(|| poll(&mut polled, wait.as_ref()))?;
            let mut events = polled.iter().map(PollFd::revents);
            let [out, err, ended, stopped] =
                watched.map(|fd| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty()));
            for (channel, event) in [out, err].into_iter().enumerate() {
                if event.contains(PollFlags::IN) {
                    self.read(channel)?;
                } else if !event.is_empty() {
                    self.pipes[channel] = None;
                }
            }
            exited |= !ended.is_empty();
            if exited && !terminated {
                return Ok(());
            }
            if !stopped.is_empty() {
                stop.acknowledge();
            }
        }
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
