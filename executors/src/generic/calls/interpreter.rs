//! An interpreter's process. Its stdin is a socket, over which it answers each frame with one of its own.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use anagrammer_proto::frame::Frame;
use anagrammer_unix::processes::peek;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{SendFlags, send};
use rustix::process::{Pid, PidfdFlags, Signal, WaitIdOptions, kill_process_group, pidfd_open};

use super::values::HeldValues;
use crate::generic::capture::Capture;
use crate::generic::process::{Cutoff, LIVE_AFTER};
use crate::generic::workspace::Workspace;
use crate::memory::Gauge;
use crate::stop::Stop;

const READ_BYTES: usize = 64 << 10;
/// A buffer that a large frame has grown past this is given back.
const KEPT_BUFFER_BYTES: usize = 1 << 20;
/// How long an interpreter has to exit by itself once its socket has closed.
const EXIT_LIMIT: Duration = Duration::from_secs(1);

/// Dropping it kills its process group.
pub struct Interpreter {
    pub id: Pid,
    child: Option<Child>,
    /// Readable once the process has exited. Its socket does not tell while a process that it has forked lives.
    pidfd: Option<OwnedFd>,
    socket: UnixStream,
    /// The frame that is to be sent next.
    pub request: Vec<u8>,
    reply: Vec<u8>,
    output: Vec<u8>,
    pub held: HeldValues,
    /// It comes last, so that it is removed when the process is gone.
    pub workspace: Workspace,
}

/// What came of a request.
pub enum Exchange {
    /// [`Interpreter::reply`] has the answer.
    Answered,
    /// The process was dead before it was sent anything.
    Undelivered,
    Died,
    /// The process still runs, and must be ended.
    CutOff(Cutoff),
}

/// What is watched, beside the interpreter itself, while it is at work.
pub struct Watch<'a, 'b> {
    pub timeout: Option<Duration>,
    pub stop: &'a Stop,
    pub captures: &'a mut [Capture<'b>; 2],
    pub gauge: &'a mut Gauge<'b>,
}

impl Interpreter {
    /// `socket` is the other end of the child's stdin.
    pub fn new(child: Child, socket: UnixStream, workspace: Workspace) -> Interpreter {
        let id = Pid::from_child(&child);
        Interpreter {
            id,
            child: Some(child),
            pidfd: pidfd_open(id, PidfdFlags::empty()).ok(),
            socket,
            request: Vec::new(),
            reply: Vec::new(),
            output: Vec::new(),
            held: HeldValues::default(),
            workspace,
        }
    }

    /// The last answer.
    pub fn reply(&self) -> Option<Frame<'_>> {
        Frame::take(&mut self.reply.as_slice())
    }

    /// Hands the process over, to be ended and reaped.
    pub fn take_child(&mut self) -> Option<Child> {
        self.child.take()
    }

    /// Sends the request, and keeps what is printed until the answer has come.
    pub fn exchange(&mut self, watch: Watch) -> io::Result<Exchange> {
        let Watch { timeout, stop, captures, gauge } = watch;
        let began = Instant::now();
        let timeout_at = timeout.and_then(|timeout| began.checked_add(timeout));
        let mut live_at = Some(began + LIVE_AFTER);
        let mut sent = 0;
        self.reply.clear();
        loop {
            match self.send_from(sent) {
                Ok(count) => sent += count,
                Err(Errno::PIPE) if sent == 0 => return Ok(Exchange::Undelivered),
                Err(_) => return Ok(Exchange::Died),
            }
            let deadline = [timeout_at, live_at, gauge.deadline()].into_iter().flatten().min();
            let is_alive = self.wait_for_event(deadline, sent < self.request.len(), stop, captures)?;
            if self.reply().is_some() {
                self.request.clear();
                self.request.shrink_to(KEPT_BUFFER_BYTES);
                return Ok(Exchange::Answered);
            }
            let now = Instant::now();
            if stop.is_asked() {
                return Ok(Exchange::CutOff(Cutoff::Stopped));
            } else if !is_alive {
                return Ok(Exchange::Died);
            } else if timeout_at.is_some_and(|at| at <= now) {
                return Ok(Exchange::CutOff(Cutoff::TimedOut));
            }
            gauge.tick(now);
            if live_at.take_if(|at| *at <= now).is_some() {
                captures.iter_mut().try_for_each(Capture::go_live)?;
            }
        }
    }

    /// Sends as much of the request as the socket takes at once.
    fn send_from(&self, sent: usize) -> Result<usize, Errno> {
        match &self.request[sent..] {
            [] => Ok(0),
            rest => match retry_on_intr(|| send(&self.socket, rest, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)) {
                Err(Errno::AGAIN) => Ok(0),
                other => other,
            },
        }
    }

    /// Waits for the answer, output, the exit or a stop, and takes what has come. Says whether more may.
    fn wait_for_event(
        &mut self,
        deadline: Option<Instant>,
        has_unsent: bool,
        stop: &Stop,
        captures: &mut [Capture; 2],
    ) -> io::Result<bool> {
        let child = self.child.as_mut().ok_or(ErrorKind::NotFound)?;
        let on_socket = if has_unsent { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        // What is closed or missing is stood in for by the stop, which is watched anyway.
        let readable = |fd| PollFd::from_borrowed_fd(Option::<BorrowedFd>::unwrap_or(fd, stop.as_fd()), PollFlags::IN);
        // They are looked at in this order, so all that was printed before the answer is seen with it.
        let mut polled = [
            readable(self.pidfd.as_ref().map(AsFd::as_fd)),
            PollFd::new(&self.socket, on_socket),
            readable(child.stdout.as_ref().map(AsFd::as_fd)),
            readable(child.stderr.as_ref().map(AsFd::as_fd)),
            readable(None),
        ];
        let timeout = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
        let [exited, socket, stdout, stderr, _] = polled.map(|fd| !(fd.revents() - PollFlags::OUT).is_empty());
        if stdout {
            read_pipe(&mut child.stdout, &mut self.output, &mut captures[0])?;
        }
        if stderr {
            read_pipe(&mut child.stderr, &mut self.output, &mut captures[1])?;
        }
        if !socket {
            return Ok(!exited);
        }
        self.reply.reserve(READ_BYTES);
        Ok(retry_on_intr(|| rustix::io::read(&self.socket, spare_capacity(&mut self.reply)))
            .is_ok_and(|count| count > 0))
    }

    /// Lets each exit by itself, so that it can close its files, and kills those that do not.
    pub fn dismiss(all: Vec<Interpreter>) {
        all.iter().for_each(|interpreter| _ = interpreter.socket.shutdown(Shutdown::Both));
        let began = Instant::now();
        for interpreter in all {
            while began.elapsed() < EXIT_LIMIT && matches!(peek(interpreter.id, WaitIdOptions::EXITED), Ok(None)) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

/// Takes all that is in a pipe which is ready, or notes that it has closed.
fn read_pipe(pipe: &mut Option<impl AsFd>, buffer: &mut Vec<u8>, capture: &mut Capture) -> io::Result<()> {
    let Some(open) = pipe else { return Ok(()) };
    buffer.clear();
    buffer.reserve(READ_BYTES.max(rustix::io::ioctl_fionread(&*open)? as usize));
    if retry_on_intr(|| rustix::io::read(&*open, spare_capacity(buffer)))? == 0 {
        *pipe = None;
    }
    capture.write(buffer)
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Before it is reaped, so that the group's id cannot have passed to a stranger.
            _ = kill_process_group(self.id, Signal::KILL);
            _ = child.kill();
            _ = child.wait();
        }
    }
}
