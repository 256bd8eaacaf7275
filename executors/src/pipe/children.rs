//! Ends a host's executors and their jobs by signals, for when no message would get through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anagrammer_unix::processes::{self, Process};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitIdOptions, getpid, kill_process, kill_process_group};

use crate::generic::is_variable_of;

/// An executor that has not exited this long after its stdin closed never will.
const EXIT_LIMIT: Duration = Duration::from_secs(10);
const STOP_LIMIT: Duration = Duration::from_secs(1);

/// Those that have not been reaped, so that their ids are still theirs. Signals are sent under this lock.
static EXECUTORS: Mutex<Vec<Arc<ExecutorProcess>>> = Mutex::new(Vec::new());

static IS_TERMINATING: AtomicBool = AtomicBool::new(false);

/// An executor that is a child of this process, or that it has adopted.
pub struct ExecutorProcess {
    pid: Pid,
}

/// Tells this process's executors to send TERM to their jobs, and to exit once those have. None gets work after this.
pub fn terminate_all() {
    IS_TERMINATING.store(true, Ordering::SeqCst);
    EXECUTORS.lock().iter().for_each(|executor| _ = kill_process(executor.pid, Signal::TERM));
}

/// The same, and waits until they have. Those that take too long are killed.
pub async fn end_all() {
    terminate_all();
    let began = Instant::now();
    while !EXECUTORS.lock().is_empty() && began.elapsed() < EXIT_LIMIT {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let left = EXECUTORS.lock().clone();
    left.iter().for_each(ExecutorProcess::kill);
}

/// Kills the jobs of an executor that has died while nobody watched it.
pub fn kill_orphans(executor: Pid) {
    // After a reboot its id may be a stranger's. A dead process that has not been reaped has no variables.
    if Process::read(executor).is_some_and(|process| process.has_variable(|variable| !variable.is_empty())) {
        return;
    }
    let is_job = |process: &Process| {
        process.session == Some(executor) && process.has_variable(|variable| is_variable_of(executor, variable))
    };
    for group in Vec::from_iter(processes::all().filter(is_job).filter_map(|job| job.group)) {
        _ = kill_process_group(group, Signal::KILL);
    }
}

pub fn is_terminating() -> bool {
    IS_TERMINATING.load(Ordering::SeqCst)
}

impl ExecutorProcess {
    pub fn register(pid: Pid) -> Arc<ExecutorProcess> {
        let process = Arc::new(ExecutorProcess { pid });
        EXECUTORS.lock().push(process.clone());
        process
    }

    /// Call this before it is reaped. It then gets no more signals.
    pub fn unregister(self: &Arc<Self>) {
        EXECUTORS.lock().retain(|other| !Arc::ptr_eq(other, self));
    }

    /// Kills it at once if it is frozen, and otherwise if it fails to exit by itself.
    pub fn ensure_exit(self: &Arc<Self>) {
        let process = self.clone();
        let kill_later = move || {
            thread::sleep(EXIT_LIMIT);
            process.kill();
        };
        if self.is_stopped() || thread::Builder::new().spawn(kill_later).is_err() {
            self.kill();
        }
    }

    /// Kills it and all that it has started. It may be dead already.
    pub fn kill(self: &Arc<Self>) {
        let executors = EXECUTORS.lock();
        if !executors.iter().any(|other| Arc::ptr_eq(other, self)) {
            return;
        }
        let Some(host) = Process::read(getpid()) else { return };
        self.stop();
        // One that shares the terminal has no session of its own, so there its orphans are known by a variable.
        let is_job = |process: &Process| {
            [process.session, process.parent].contains(&Some(self.pid))
                || (process.session == host.session
                    && process.has_variable(|variable| is_variable_of(self.pid, variable)))
        };
        for job in processes::all().filter(is_job).collect::<Vec<_>>() {
            if let Some(group) = job.group.filter(|group| Some(*group) != host.group) {
                _ = kill_process_group(group, Signal::KILL);
            }
        }
        _ = kill_process(self.pid, Signal::KILL);
    }

    /// Suspends it, so that it starts nothing more while its jobs are looked for.
    fn stop(&self) {
        _ = kill_process(self.pid, Signal::STOP);
        let began = Instant::now();
        while !self.is_stopped() && !self.has_exited() && began.elapsed() < STOP_LIMIT {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn is_stopped(&self) -> bool {
        // Of a child, the kernel can say that every thread has stopped.
        match processes::peek(self.pid, WaitIdOptions::STOPPED) {
            Ok(status) => status.is_some(),
            Err(_) => Process::read(self.pid).is_some_and(|process| process.is_stopped),
        }
    }

    fn has_exited(&self) -> bool {
        match processes::peek(self.pid, WaitIdOptions::EXITED) {
            Ok(status) => status.is_some(),
            Err(_) => Process::read(self.pid).is_none(),
        }
    }
}
