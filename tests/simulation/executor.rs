//! An executor, on an agent or on a worker: a real lease loop, whose members only take time.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_executors::lease_loop::{LeaseLoop, Next, Work};
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::time::{Time, earliest};
use serde::{Deserialize, Serialize};

use crate::audit::Audit;
use crate::memory::{Appetite, Memory};

/// A job's spec. Each item says how many milliseconds its member takes, and ends in `!` if it then fails.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spec {
    pub job: u64,
    pub program: Program,
    pub appetite: Appetite,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Program {
    Everywhere,
    Rare,
    Nowhere,
}

/// What a host is good for.
#[derive(Clone, Copy, Default)]
pub struct Health {
    pub lacks_rare_program: bool,
    /// Until then, nothing can start there.
    pub sick_until: Time,
}

pub struct Executor {
    pub id: ExecutorId,
    pub process: u32,
    machine: LeaseLoop,
    /// Each slot's member, with when and how it will end.
    running: BTreeMap<LeaseId, (Work, Time, Outcome)>,
    memory: Memory,
    /// While it is frozen, what it has been sent.
    unread: Option<Vec<ToExecutor>>,
}

impl Executor {
    pub fn new(id: ExecutorId, process: u32) -> Executor {
        Executor {
            id,
            process,
            machine: LeaseLoop::new(process),
            running: BTreeMap::new(),
            memory: Memory::default(),
            unread: None,
        }
    }

    pub fn deliver(&mut self, message: ToExecutor, now: Time) {
        self.memory.overhear(&message);
        match &mut self.unread {
            Some(unread) => unread.push(message),
            None => self.machine.handle(message, now),
        }
    }

    pub fn freeze(&mut self) {
        self.unread.get_or_insert_default();
    }

    pub fn thaw(&mut self, now: Time) {
        self.unread.take().into_iter().flatten().for_each(|message| self.machine.handle(message, now));
    }

    pub fn running(&self) -> impl Iterator<Item = &Work> {
        self.running.values().map(|(work, ..)| work)
    }

    pub fn deadline(&self) -> Option<Time> {
        let endings = self.running.values().map(|(_, ends, _)| Some(*ends));
        earliest(endings.chain([self.machine.deadline(), self.memory.deadline()])).filter(|_| self.unread.is_none())
    }

    /// Does all that is due, and gives what it has to say.
    pub fn run(&mut self, health: Health, audit: &mut Audit, now: Time) -> Vec<FromExecutor> {
        if self.unread.is_some() {
            return Vec::new();
        }
        for (lease, (work, _, outcome)) in self.running.extract_if(.., |_, (_, ends, _)| *ends <= now) {
            if let Outcome::Failed(_) = outcome {
                audit.failed(work.member, self.process);
            }
            self.memory.end(lease);
            self.machine.finish(lease, outcome, now);
        }
        for (lease, member, outcome) in self.memory.sample(&mut self.machine, now) {
            audit.evicted(member, self.process);
            self.running.remove(&lease);
            self.machine.finish(lease, outcome, now);
        }
        self.machine.tick(now);
        for lease in self.machine.take_stops() {
            if self.running.remove(&lease).is_some() {
                self.memory.end(lease);
                self.machine.finish(lease, Outcome::Interrupted(Json::of(&())), now);
            }
        }
        for lease in Vec::from_iter(self.machine.leases().filter(|lease| !self.running.contains_key(lease))) {
            if let Next::Run(work) = self.machine.next(lease, now) {
                let (millis, outcome) = self.start(&work, health, audit, now);
                self.running.insert(lease, (work, now + Duration::from_millis(millis), outcome));
            }
        }
        std::iter::from_fn(|| self.machine.poll(now)).collect()
    }

    fn start(&mut self, work: &Work, health: Health, audit: &mut Audit, now: Time) -> (u64, Outcome) {
        let spec: Spec = work.spec.parse().unwrap();
        audit.check_given(work, spec);
        let result = Json::of(&());
        if now < health.sick_until {
            return (1, Outcome::HostFault(result));
        }
        if spec.program == Program::Nowhere || (spec.program == Program::Rare && health.lacks_rare_program) {
            return (1, Outcome::Unstartable(result));
        }
        audit.starting(work.member, self.id, self.process);
        let result = self.memory.start(work, spec.appetite, audit, now);
        match work.item.strip_suffix('!') {
            None if work.item.is_empty() => (700, Outcome::Succeeded(result)),
            Some(millis) => (millis.parse().unwrap(), Outcome::Failed(result)),
            None => (work.item.parse().unwrap(), Outcome::Succeeded(result)),
        }
    }
}
