//! Runs a [`LeaseLoop`] on threads: one for each slot, and one for its deadlines.
//!
//! A slot's thread takes its next member under the lock and runs it itself. A word job takes less time
//! than waking another thread would.
//!
//! Where the host's limits allow fewer threads than there are leases, the other leases wait for a thread.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::lease::{Contact, FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::time::{Clock, Time};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::lease_loop::{LeaseLoop, Next, Work};
use crate::slot_limit::SlotLimit;
use crate::stop::{GRACE, Stop};

/// Killed members end at once. This is for one that hangs in the kernel.
const ABORT_LIMIT: Duration = Duration::from_secs(2);

/// Does the work of one kind of executor. Every slot calls it, on a thread that it may block.
pub trait Runner: Send + Sync + 'static {
    /// An error becomes the member's failure.
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome>;

    /// Says where the scheduler is, before the first member and whenever it has moved.
    fn set_contact(&self, _contact: Contact) {}
}

/// Dropping it kills what it runs.
pub struct Executor(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    runner: Arc<dyn Runner>,
    uplink: Box<dyn Fn(FromExecutor) + Send + Sync>,
    clock: Clock,
    timer: Condvar,
    slot_ended: Condvar,
}

struct State {
    machine: LeaseLoop,
    /// The slots that wait for work, and how to wake each.
    waiting: BTreeMap<LeaseId, Arc<Condvar>>,
    /// One for each slot whose thread is running.
    stops: BTreeMap<LeaseId, Arc<Stop>>,
    /// The leases that have no thread yet, oldest first.
    unserved: VecDeque<LeaseId>,
    threads: usize,
    limit: SlotLimit,
    timer_set_for: Option<Time>,
    contact: Option<Contact>,
    /// It takes no more messages.
    is_ending: bool,
}

impl Executor {
    /// `uplink` is called in order, under a lock, so it must not block.
    pub fn start(
        runner: Arc<dyn Runner>,
        uplink: impl Fn(FromExecutor) + Send + Sync + 'static,
    ) -> io::Result<Executor> {
        let machine = LeaseLoop::new(rand::random());
        let state = Mutex::new(State {
            machine,
            waiting: BTreeMap::new(),
            stops: BTreeMap::new(),
            unserved: VecDeque::new(),
            threads: 0,
            limit: SlotLimit::of_this_process(),
            timer_set_for: None,
            contact: None,
            is_ending: false,
        });
        let shared = Arc::new(Shared {
            state,
            runner,
            uplink: Box::new(uplink),
            clock: Clock::start(),
            timer: Condvar::new(),
            slot_ended: Condvar::new(),
        });
        let executor = Executor(shared.clone());
        thread::Builder::new().spawn(move || shared.keep_time())?;
        Ok(executor)
    }

    /// Takes a message from the scheduler.
    pub fn deliver(&self, message: ToExecutor) {
        let mut state = self.0.state.lock();
        if state.is_ending {
            return;
        }
        let granted = if let ToExecutor::Grant(grant) = &message { Some(grant.lease) } else { None };
        state.machine.handle(message, self.0.clock.now());
        if let Some(lease) = granted {
            self.0.find_thread(lease, &mut state);
        }
        self.0.settle(&mut state);
    }

    /// Where the scheduler last said that it is.
    pub fn contact(&self) -> Option<Contact> {
        self.0.state.lock().contact.clone()
    }

    /// Kills the running members and ends every lease. Returns once they are gone.
    pub fn abort(&self) {
        self.end(Stop::kill, ABORT_LIMIT);
    }

    /// The same as [`Self::abort`], but the members get TERM and time to clean up.
    pub fn terminate(&self) {
        self.end(Stop::terminate, GRACE + ABORT_LIMIT);
    }

    fn end(&self, stop: fn(&Stop), patience: Duration) {
        let mut state = self.0.state.lock();
        for lease in state.machine.leases().collect::<Vec<_>>() {
            state.machine.handle(ToExecutor::Revoke(lease), self.0.clock.now());
        }
        state.stops.values().for_each(|running| stop(running));
        state.is_ending = true;
        self.0.settle(&mut state);
        self.0.timer.notify_one();
        self.0.slot_ended.wait_while_for(&mut state, |state| !state.stops.is_empty(), patience);
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.abort();
    }
}

impl Shared {
    fn find_thread(self: &Arc<Self>, lease: LeaseId, state: &mut State) {
        if !state.limit.make_room_for(state.threads + 1) {
            return state.unserved.push_back(lease);
        }
        let shared = self.clone();
        let start = |stop| thread::Builder::new().spawn(move || shared.serve_leases(lease, Arc::new(stop)));
        match Stop::new().and_then(start) {
            Ok(_) => state.threads += 1,
            Err(_) if state.threads > 0 => state.unserved.push_back(lease),
            Err(error) => self.turn_down(lease, &error, state),
        }
    }

    /// Ends a lease for which no thread will come free, and says why.
    fn turn_down(&self, lease: LeaseId, error: &io::Error, state: &mut State) {
        let now = self.clock.now();
        if let Next::Run(_) = state.machine.next(lease, now) {
            let error = Some(format!("cannot start a thread: {error}"));
            let result = CommandResult { started: Time::now(), ended: Time::now(), error, ..CommandResult::default() };
            state.machine.finish(lease, Outcome::HostFault(Json::of(&result)), now);
        }
        state.machine.handle(ToExecutor::Revoke(lease), now);
    }

    fn serve_leases(&self, first: LeaseId, stop: Arc<Stop>) {
        let mut state = self.state.lock();
        let mut next = Some(first);
        while let Some(lease) = next {
            state.stops.insert(lease, stop.clone());
            self.work_slot(lease, &stop, &mut state);
            state.stops.remove(&lease);
            next = state.unserved.pop_front();
        }
        state.threads -= 1;
        self.slot_ended.notify_all();
    }

    fn work_slot(&self, lease: LeaseId, stop: &Stop, state: &mut MutexGuard<State>) {
        let wake = Arc::new(Condvar::new());
        loop {
            let next = state.machine.next(lease, self.clock.now());
            self.settle(state);
            match next {
                Next::Run(work) => {
                    stop.reset();
                    let outcome = MutexGuard::unlocked(state, || self.run(&work, stop));
                    state.machine.finish(lease, outcome, self.clock.now());
                    if !state.unserved.is_empty() {
                        // Members that were handed out earlier wait for this thread.
                        state.machine.handle(ToExecutor::Revoke(lease), self.clock.now());
                    }
                }
                Next::Wait => {
                    state.waiting.insert(lease, wake.clone());
                    wake.wait(state);
                }
                Next::Stop => return,
            }
        }
    }

    fn run(&self, work: &Work, stop: &Stop) -> Outcome {
        let ran = catch_unwind(AssertUnwindSafe(|| self.runner.run(work, stop)));
        let ran = ran.unwrap_or_else(|_| Err(anyhow::anyhow!("the runner panicked")));
        ran.unwrap_or_else(|error| Outcome::Failed(Json::of(&format!("{error:#}"))))
    }

    fn keep_time(&self) {
        let mut state = self.state.lock();
        while !state.is_ending {
            state.machine.tick(self.clock.now());
            self.settle(&mut state);
            state.timer_set_for = state.machine.deadline();
            match state.timer_set_for {
                Some(deadline) => drop(self.timer.wait_for(&mut state, deadline - self.clock.now())),
                None => self.timer.wait(&mut state),
            }
        }
    }

    /// Acts on a change to the machine: sends what it says, and wakes the threads that have something to do.
    fn settle(&self, state: &mut State) {
        let now = self.clock.now();
        while let Some(message) = state.machine.poll(now) {
            (self.uplink)(message);
        }
        let State { machine, waiting, stops, contact, .. } = state;
        if let Some(newest) = machine.take_contact() {
            self.runner.set_contact(contact.insert(newest).clone());
        }
        machine.take_stops().iter().filter_map(|lease| stops.get(lease)).for_each(|stop| stop.terminate());
        for (_, wake) in waiting.extract_if(.., |lease, _| !machine.is_idle(*lease)) {
            wake.notify_one();
        }
        let deadline = state.machine.deadline();
        if deadline.is_some_and(|deadline| state.timer_set_for.is_none_or(|set| deadline < set)) {
            state.timer_set_for = deadline;
            self.timer.notify_one();
        }
    }
}
