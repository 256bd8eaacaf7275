//! Runs a [`LeaseLoop`] on threads: one for each slot, one for its deadlines, and one that measures members.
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
use anagrammer_proto::job::{Json, Member, Outcome};
use anagrammer_proto::lease::{Contact, FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::time::{Clock, Time};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tracing::{debug, warn};

use crate::lease_loop::{LeaseLoop, Next, Work};
use crate::memory::{self, Meter};
use crate::slot_limit::SlotLimit;
use crate::stop::{GRACE, Stop};

/// Killed members end at once. This is for one that hangs in the kernel.
const ABORT_LIMIT: Duration = Duration::from_secs(2);

/// Does the work of one kind of executor. Every slot calls it, on a thread that it may block.
pub trait Runner: Send + Sync + 'static {
    /// Runs one member to its end, or until `stop` asks otherwise. An error or a panic becomes the member's failure.
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome>;

    /// Says where the scheduler is, before the first member and whenever it has moved.
    fn set_contact(&self, _contact: Contact) {}

    /// Where it lists its members' processes, if they have any.
    fn meter(&self) -> Option<&Meter> {
        None
    }
}

/// Runs the members that the scheduler sends, with one [`Runner`]. It knows nothing of how messages travel.
///
/// A transport calls [`start`](Self::start) with a function that sends to the scheduler, and passes each message that
/// comes from there to [`deliver`](Self::deliver). Neither blocks: members run on the executor's own threads, at most
/// one for each lease. The transport may lose orders and reports, as the [`LeaseLoop`] sends them again.
///
/// To end it, call [`terminate`](Self::terminate) or [`abort`](Self::abort). Dropping it aborts, so no member outlives
/// it.
pub struct Executor(Arc<Shared>);

/// What the executor's threads share.
struct Shared {
    state: Mutex<State>,
    runner: Arc<dyn Runner>,
    uplink: Box<dyn Fn(FromExecutor) + Send + Sync>,
    clock: Clock,
    timer_changed: Condvar,
    thread_ended: Condvar,
}

struct State {
    machine: LeaseLoop,
    /// The slots that wait for work, and how to wake each.
    idle_slots: BTreeMap<LeaseId, Arc<Condvar>>,
    /// How to stop the member of each lease that has a thread.
    stops: BTreeMap<LeaseId, Arc<Stop>>,
    /// Oldest first.
    leases_without_thread: VecDeque<LeaseId>,
    threads: usize,
    limit: SlotLimit,
    timer_set_for: Option<Time>,
    contact: Option<Contact>,
    /// Set by `terminate` and `abort`. It then takes no more messages.
    is_ending: bool,
}

impl Executor {
    /// Starts one without leases. `uplink` gets each message for the scheduler, in order and under a lock, so it must
    /// not block.
    pub fn start(
        runner: Arc<dyn Runner>,
        uplink: impl Fn(FromExecutor) + Send + Sync + 'static,
    ) -> io::Result<Executor> {
        let machine = LeaseLoop::new(rand::random());
        let state = Mutex::new(State {
            machine,
            idle_slots: BTreeMap::new(),
            stops: BTreeMap::new(),
            leases_without_thread: VecDeque::new(),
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
            timer_changed: Condvar::new(),
            thread_ended: Condvar::new(),
        });
        let executor = Executor(shared.clone());
        if shared.runner.meter().is_some() {
            let shared = shared.clone();
            thread::Builder::new().spawn(move || shared.run_sampler())?;
        }
        thread::Builder::new().spawn(move || shared.run_timer())?;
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
            self.0.assign_thread(lease, &mut state);
        }
        self.0.flush(&mut state);
    }

    /// Where the scheduler last said that it is.
    pub fn contact(&self) -> Option<Contact> {
        self.0.state.lock().contact.clone()
    }

    /// The leases that it has not released.
    pub fn leases(&self) -> Vec<LeaseId> {
        self.0.state.lock().machine.leases().collect()
    }

    /// Kills the running members and ends every lease. Returns once they are gone.
    pub fn abort(&self) {
        self.end(Stop::kill, ABORT_LIMIT);
    }

    /// Like [`Self::abort`], but the members get TERM and time to clean up.
    pub fn terminate(&self) {
        self.end(Stop::terminate, GRACE + ABORT_LIMIT);
    }

    fn end(&self, stop: fn(&Stop), timeout: Duration) {
        let mut state = self.0.state.lock();
        for lease in state.machine.leases().collect::<Vec<_>>() {
            state.machine.handle(ToExecutor::Revoke(lease), self.0.clock.now());
        }
        state.stops.values().for_each(|running| stop(running));
        state.is_ending = true;
        self.0.flush(&mut state);
        self.0.timer_changed.notify_one();
        self.0.thread_ended.wait_while_for(&mut state, |state| !state.stops.is_empty(), timeout);
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.abort();
    }
}

impl Shared {
    /// Starts a thread for a new lease, or else queues the lease for one that will come free.
    fn assign_thread(self: &Arc<Self>, lease: LeaseId, state: &mut State) {
        if !state.limit.make_room_for(state.threads + 1) {
            return state.leases_without_thread.push_back(lease);
        }
        let shared = self.clone();
        let start = |stop| thread::Builder::new().spawn(move || shared.run_thread(lease, Arc::new(stop)));
        match Stop::new().and_then(start) {
            Ok(_) => state.threads += 1,
            Err(_) if state.threads > 0 => state.leases_without_thread.push_back(lease),
            Err(error) => self.reject(lease, &error, state),
        }
    }

    /// Ends a lease for which no thread will come free, and says why.
    fn reject(&self, lease: LeaseId, error: &io::Error, state: &mut State) {
        warn!(lease = lease.0, cause = %error, "cannot start a thread for a lease");
        let now = self.clock.now();
        if let Next::Run(_) = state.machine.next(lease, now) {
            let error = Some(format!("cannot start a thread: {error}"));
            let result = CommandResult { started: Time::now(), ended: Time::now(), error, ..CommandResult::default() };
            state.machine.finish(lease, Outcome::HostFault(Json::of(&result)), now);
        }
        state.machine.handle(ToExecutor::Revoke(lease), now);
    }

    /// Runs one lease's slot, and then those of the leases that wait for a thread.
    fn run_thread(&self, first: LeaseId, stop: Arc<Stop>) {
        let mut state = self.state.lock();
        let mut next = Some(first);
        while let Some(lease) = next {
            state.stops.insert(lease, stop.clone());
            debug!(lease = lease.0, "lease began");
            self.run_slot(lease, &stop, &mut state);
            debug!(lease = lease.0, "lease ended");
            state.stops.remove(&lease);
            next = state.leases_without_thread.pop_front();
        }
        state.threads -= 1;
        self.thread_ended.notify_all();
    }

    /// Runs members until the lease is over. The lock is held except while one runs, or the slot waits.
    fn run_slot(&self, lease: LeaseId, stop: &Stop, state: &mut MutexGuard<State>) {
        let wake = Arc::new(Condvar::new());
        loop {
            let next = state.machine.next(lease, self.clock.now());
            self.flush(state);
            match next {
                Next::Run(work) => {
                    stop.reset();
                    let outcome = MutexGuard::unlocked(state, || self.run(&work, stop));
                    state.machine.finish(lease, outcome, self.clock.now());
                    if !state.leases_without_thread.is_empty() {
                        // Members that were handed out earlier wait for this thread.
                        state.machine.handle(ToExecutor::Revoke(lease), self.clock.now());
                    }
                }
                Next::Wait => {
                    state.idle_slots.insert(lease, wake.clone());
                    wake.wait(state);
                }
                Next::Stop => return,
            }
        }
    }

    fn run(&self, work: &Work, stop: &Stop) -> Outcome {
        let Member { job, index } = work.member;
        debug!(job = job.0, member = index, lease = work.lease.0, "member started");
        let outcome = match catch_unwind(AssertUnwindSafe(|| self.runner.run(work, stop))) {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Outcome::Failed(Json::of(&format!("{error:#}"))),
            Err(_) => Outcome::Failed(Json::of(&"the runner panicked")),
        };
        debug!(job = job.0, member = index, succeeded = matches!(outcome, Outcome::Succeeded(_)), "member ended");
        outcome
    }

    fn run_timer(&self) {
        let mut state = self.state.lock();
        while !state.is_ending {
            state.machine.tick(self.clock.now());
            self.flush(&mut state);
            state.timer_set_for = state.machine.deadline();
            match state.timer_set_for {
                Some(deadline) => drop(self.timer_changed.wait_for(&mut state, deadline - self.clock.now())),
                None => self.timer_changed.wait(&mut state),
            }
        }
    }

    fn run_sampler(&self) {
        let Some(meter) = self.runner.meter() else { return };
        memory::sample_for_ever(meter, |readings, surroundings| {
            let mut state = self.state.lock();
            let decision = state.machine.weigh(readings, surroundings, self.clock.now());
            self.flush(&mut state);
            decision
        });
    }

    /// Follows every call to the machine: sends its messages, and wakes the threads that have something to do.
    fn flush(&self, state: &mut State) {
        let now = self.clock.now();
        while let Some(message) = state.machine.poll(now) {
            (self.uplink)(message);
        }
        let State { machine, idle_slots, stops, contact, .. } = state;
        if let Some(newest) = machine.take_contact() {
            self.runner.set_contact(newest.clone());
            *contact = Some(newest);
        }
        for stop in machine.take_stops().iter().filter_map(|lease| stops.get(lease)) {
            stop.terminate();
        }
        for (_, wake) in idle_slots.extract_if(.., |lease, _| !machine.is_idle(*lease)) {
            wake.notify_one();
        }
        let deadline = state.machine.deadline();
        if deadline.is_some_and(|deadline| state.timer_set_for.is_none_or(|set| deadline < set)) {
            state.timer_set_for = deadline;
            self.timer_changed.notify_one();
        }
    }
}
