//! A model of workers and of the scheduler's own machine, each on a connection that keeps order until it breaks.

use std::collections::BTreeMap;

use anagrammer_proto::host::{Eviction, FromHost, Hello, PILOT_ATTRIBUTE, ToHost};
use anagrammer_proto::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{LOCAL, LOCAL_ATTRIBUTE};

use crate::executor::{Executor, Health};
use crate::resources::GPUS;
use crate::world::{Step, World};

#[derive(Default)]
pub struct Worker {
    hello: Hello,
    pub health: Health,
    pub executors: BTreeMap<ExecutorId, Executor>,
    leases: BTreeMap<LeaseId, ExecutorId>,
    pub link: Option<u64>,
    /// When the last message arrives, in either direction.
    last_arrival: Time,
    /// When a pilot reaches its time limit.
    ends: Option<Time>,
    first_hello: Option<Time>,
    /// A pilot that has ended does not come back.
    pub is_gone: bool,
}

impl Worker {
    pub fn new(instance: &str, cpus: u8, health: Health) -> Worker {
        let capacity = if cpus == 0 { Resources::NONE } else { Resources::new(cpus.into(), 1024.0, GPUS.into()) };
        let mut hello = Hello { instance: instance.into(), host: instance.into(), capacity, ..Hello::default() };
        hello.gpus = (0..capacity.whole_gpus()).map(|index| index.to_string()).collect();
        if instance == LOCAL {
            hello.attributes.insert(LOCAL_ATTRIBUTE.0.into(), LOCAL_ATTRIBUTE.1.into());
        }
        Worker { hello, health, ..Worker::default() }
    }

    pub fn pilot(name: &str, capacity: Resources, ends: Time) -> Worker {
        let mut worker = Worker { ends: Some(ends), ..Worker::new(name, 1, Health::default()) };
        worker.hello.capacity = capacity;
        worker.hello.gpus.truncate(capacity.whole_gpus());
        worker.hello.attributes.insert(PILOT_ATTRIBUTE.into(), name.into());
        worker
    }

    pub fn name(&self) -> &str {
        &self.hello.instance
    }

    pub fn is_local(&self) -> bool {
        self.hello.instance == LOCAL
    }

    fn remove(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        self.leases.retain(|_, owner| *owner != executor);
    }
}

impl World {
    pub fn worker_on(&self, link: u64) -> Option<usize> {
        self.workers.iter().position(|worker| worker.link == Some(link))
    }

    pub fn connect_worker(&mut self, number: usize) {
        if self.workers[number].is_gone {
            return;
        }
        if self.scheduler.is_none() {
            return self.within(500, Step::WorkerConnects(number));
        }
        let link = self.serial();
        let worker = &mut self.workers[number];
        worker.link = Some(link);
        let first_hello = *worker.first_hello.get_or_insert(self.now);
        worker.hello.lifetime = worker.ends.map(|ends| ends - first_hello);
        worker.hello.age = self.now - first_hello;
        let executors = worker.executors.keys().copied().collect();
        let hello = Hello { executors, leases: worker.leases.keys().copied().collect(), ..worker.hello.clone() };
        self.worker_says(number, FromHost::Hello(hello));
    }

    /// What is on its way is lost. The worker tries again within `millis`.
    pub fn break_link(&mut self, number: usize, millis: u64) {
        if let Some(link) = self.workers[number].link.take() {
            self.within(50, Step::LinkClosed(link));
            self.within(millis, Step::WorkerConnects(number));
        }
    }

    /// The scheduler has crashed. Its own executors finish what they run, unless the whole machine went down.
    pub fn orphan_executors(&mut self, number: usize) {
        if self.unlucky(0.2) {
            self.kill_worker(number);
        }
        let now = self.now;
        let machine = &mut self.workers[number];
        machine.executors.values_mut().for_each(|executor| executor.deliver(ToExecutor::Drain, now));
        machine.hello.last_grant = Some(LeaseId(u64::MAX));
        self.audit.totals.count("executors that outlive their server", machine.executors.len() as _);
        self.break_link(number, 500);
    }

    /// Its executors die with it, and another takes its place, unless it is a pilot.
    pub fn kill_worker(&mut self, number: usize) {
        let name = format!("worker-{}", self.serial());
        let worker = &mut self.workers[number];
        std::mem::take(&mut worker.executors).into_keys().for_each(|executor| self.audit.excuse(executor));
        worker.leases.clear();
        worker.hello.last_grant = None;
        worker.is_gone = worker.ends.is_some();
        if !worker.is_local() {
            worker.hello.instance = name;
        }
        self.break_link(number, 3000);
    }

    /// It stops its members, and says why if it is connected.
    pub fn evict_worker(&mut self, number: usize, eviction: Eviction) {
        let worker = &mut self.workers[number];
        std::mem::take(&mut worker.executors).into_keys().for_each(|executor| self.audit.excuse(executor));
        worker.is_gone = true;
        self.worker_says(number, FromHost::Evicted(eviction));
        self.worker_says(number, FromHost::Left);
    }

    pub fn crash_workers_executor(&mut self, number: usize, executor: ExecutorId) {
        self.audit.excuse(executor);
        self.workers[number].remove(executor);
        self.worker_says(number, FromHost::Exited(executor, "its executor ended".into()));
    }

    fn over_link(&mut self, number: usize, step: impl FnOnce(u64) -> Step) {
        if let Some(link) = self.workers[number].link {
            let arrival = self.delay(2).max(self.workers[number].last_arrival);
            self.workers[number].last_arrival = arrival;
            self.at(arrival, step(link));
        }
    }

    fn worker_says(&mut self, number: usize, message: FromHost) {
        self.over_link(number, |link| Step::FromWorker(link, message.into()));
    }

    pub fn send_to_worker(&mut self, link: u64, message: ToHost) {
        if let Some(number) = self.worker_on(link) {
            self.over_link(number, |link| Step::ToWorker(link, message.into()));
        }
    }

    pub fn worker_takes(&mut self, link: u64, message: ToHost) {
        let Some(number) = self.worker_on(link).filter(|number| !self.workers[*number].is_gone) else { return };
        let process = self.serial() as u32;
        let worker = &mut self.workers[number];
        match message {
            ToHost::Shutdown(executor) => worker.remove(executor),
            ToHost::MayLeave => unreachable!("no worker here asks to leave"),
            ToHost::Deliver(id, message) => {
                if let ToExecutor::Grant(grant) = &message {
                    worker.hello.last_grant = Some(grant.lease);
                    worker.leases.insert(grant.lease, id);
                    worker.executors.entry(id).or_insert_with(|| Executor::new(id, process));
                }
                worker.executors.entry(id).and_modify(|executor| executor.deliver(message, self.now));
            }
        }
    }

    pub fn run_workers(&mut self) {
        for number in 0..self.workers.len() {
            let worker = &mut self.workers[number];
            let mut messages = Vec::new();
            for (id, executor) in &mut worker.executors {
                let said = executor.run(worker.health, &mut self.audit, self.now);
                messages.extend(said.into_iter().map(|message| (*id, message)));
            }
            for (id, message) in messages {
                if let FromExecutor::Released(lease) = &message {
                    self.workers[number].leases.remove(lease);
                }
                self.worker_says(number, FromHost::Message(id, message));
            }
        }
    }
}
