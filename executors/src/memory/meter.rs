//! The members that are being measured. The slots' threads add and remove them, and the sampler's does the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::LeaseId;
use anagrammer_unix::usage::Rusage;
use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::peak::Samples;
use super::trees::Root;
use crate::lease_loop::Work;

/// A member that ends sooner is never sampled, and so costs nothing.
const SAMPLED_AFTER: Duration = Duration::from_millis(20);

/// Why a member's processes were killed.
pub enum Kill {
    /// It passed its job's hard limit.
    OverLimit,
    /// Its host was short of memory, as this says.
    Evicted(String),
}

/// Lets an executor measure the processes of its runner's members.
#[derive(Default)]
pub struct Meter {
    /// A member is here only while its first process has not been reaped, so its group's id is still its own.
    pub(super) watched: Mutex<BTreeMap<LeaseId, Watched>>,
    pub(super) member_added: Condvar,
    /// See [`super::Decision::output_delay`].
    pub(super) output_delay: Mutex<Duration>,
}

pub(super) struct Watched {
    pub member: Member,
    pub root: Root,
    pub began: Instant,
    pub limit_kib: Option<u64>,
    pub samples: Samples,
    /// As of the last sample.
    pub processes: Vec<Pid>,
    pub killed: Option<Kill>,
}

impl Watched {
    /// There is no TERM first: a member could take the host down in the time that it had to clean up.
    pub fn kill(&mut self, why: Kill) {
        _ = kill_process_group(self.root.id, Signal::KILL);
        for &process in &self.processes {
            _ = kill_process(process, Signal::KILL);
        }
        self.killed.get_or_insert(why);
    }
}

/// What one attempt has used.
pub struct Measured {
    pub cpu: Duration,
    pub peak_kib: u64,
    /// A member that passed its limit between two samples counts as killed for that.
    pub killed: Option<Kill>,
}

/// Measures one member, from its slot's thread.
pub struct Gauge<'a> {
    meter: &'a Meter,
    lease: LeaseId,
    /// It is here before and after its time in the meter.
    watched: Option<Watched>,
    starts_at: Option<Instant>,
}

impl<'a> Gauge<'a> {
    /// For a member whose first process has just started. `result_file` is its value of `$ANAGRAMMER_RESULT`.
    pub fn new(meter: &'a Meter, work: &Work, id: Pid, result_file: PathBuf, limit_kib: Option<u64>) -> Gauge<'a> {
        let began = Instant::now();
        let watched = Watched {
            member: work.member,
            root: Root { id, result_file },
            began,
            limit_kib,
            samples: Samples::default(),
            processes: Vec::new(),
            killed: None,
        };
        Gauge { meter, lease: work.lease, watched: Some(watched), starts_at: Some(began + SAMPLED_AFTER) }
    }

    /// When [`Self::tick`] has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.starts_at
    }

    /// Hands the member to the sampler, once it is old enough.
    pub fn tick(&mut self, now: Instant) {
        if self.starts_at.take_if(|at| *at <= now).is_some() {
            self.meter.watched.lock().extend(self.watched.take().map(|watched| (self.lease, watched)));
            self.meter.member_added.notify_one();
        }
    }

    /// Whether a member of this age may well be stopped soon, for want of memory.
    pub fn is_at_risk(&self, age: Duration) -> bool {
        age < *self.meter.output_delay.lock()
    }

    /// Takes the member back from the sampler. Call this before its process is reaped.
    pub fn stop(&mut self) {
        if self.watched.is_none() {
            self.watched = self.meter.watched.lock().remove(&self.lease);
        }
    }

    /// Joins the samples with what the kernel has counted.
    pub fn finish(self, rusage: Rusage) -> Option<Measured> {
        let Watched { samples, limit_kib, killed, .. } = self.watched?;
        let peak_kib = samples.peak_kib(rusage);
        let is_over_limit = limit_kib.is_some_and(|limit| peak_kib > limit);
        let killed = if is_over_limit { Some(Kill::OverLimit) } else { killed };
        Some(Measured { cpu: samples.cpu(rusage), peak_kib, killed })
    }
}
