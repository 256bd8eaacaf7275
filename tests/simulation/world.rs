//! Virtual time, and the steps that happen in it.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::host::{FromHost, ToHost};
use anagrammer_proto::mesos::TaskInfo;
use anagrammer_proto::mesos::scheduler::{Call, Event};
use anagrammer_proto::time::{Time, earliest};
use anagrammer_scheduler::core::{LOCAL, Rule};
use anagrammer_scheduler::store::Store;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::agents::Agent;
use crate::audit::{Audit, Totals};
use crate::executor::{Executor, Health};
use crate::master::Master;
use crate::scheduler::Scheduler;
use crate::slurm::Slurm;
use crate::users::{CAPPED_QUEUE, Request};
use crate::workers::Worker;

/// Jobs arrive and faults strike for this long. Then everything must come to rest by itself.
const STORM: Duration = Duration::from_secs(40);
const CALM: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub enum Step {
    Request(Request),
    Fault,
    StartScheduler,
    /// These three carry the number of the scheduler's run or connection, and are void once that has ended.
    Commit(u64),
    Committed(u64),
    Subscribe(u64),
    Call(u64, Box<Call>),
    Event(u64, Box<Event>),
    StreamEnded(u64),
    MasterReturns,
    Allocate,
    Launch(u64, Box<TaskInfo>),
    ToExecutor(String, Vec<u8>),
    ToScheduler(String, Vec<u8>),
    /// By process. It has been frozen for so long that no job may still be waiting for it, or not.
    Thaw(u32, bool),
    ResendUpdates,
    AgentReturns(usize),
    WorkerConnects(usize),
    /// These three carry the number of a worker's connection.
    ToWorker(u64, Box<ToHost>),
    FromWorker(u64, Box<FromHost>),
    LinkClosed(u64),
}

pub struct World {
    pub now: Time,
    pub random: StdRng,
    /// How likely each message is to be lost, and how likely a crash is at each step of the scheduler.
    pub loss: f64,
    pub frailty: f64,
    pub store: Store,
    pub scheduler: Option<Scheduler>,
    pub master: Master,
    pub agents: Vec<Agent>,
    pub workers: Vec<Worker>,
    pub slurm: Option<Slurm>,
    pub audit: Audit,
    serial: u64,
    calm_from: Time,
    steps: BTreeMap<(Time, u64), Step>,
}

impl World {
    pub fn new(seed: u64) -> World {
        let mut random = StdRng::seed_from_u64(seed);
        let now = Time(1 << 50);
        // The first agent fits every job, has every program that any host has, and is never sick.
        let mut agents = vec![Agent::new(2, Health::default())];
        let mut workers = Vec::new();
        for name in ["agent", "agent", LOCAL, "worker-a", "worker-b"] {
            let health = Health { lacks_rare_program: random.random_bool(0.5), ..Health::default() };
            let cpus = random.random_range(1..4);
            match (name, random.random_bool(0.4)) {
                (LOCAL, false) => workers.push(Worker::new(name, 0, health)),
                (_, false) => {}
                ("agent", true) => agents.push(Agent::new(cpus, health)),
                (_, true) => workers.push(Worker::new(name, cpus, health)),
            }
        }
        let loss = [0.0, 0.05, 0.25][random.random_range(0..3)];
        let frailty = [0.0, 0.01, 0.05][random.random_range(0..3)];
        let mut store = Store::in_memory().unwrap();
        store.set_rule(CAPPED_QUEUE, Rule { cap: Some(2), weight: 3.0, ..Rule::default() }).unwrap();
        let mut world = World {
            now,
            random,
            loss,
            frailty,
            store,
            scheduler: None,
            master: Master::default(),
            agents,
            workers,
            slurm: None,
            audit: Audit::default(),
            serial: 0,
            calm_from: now + STORM,
            steps: BTreeMap::new(),
        };
        world.within(1, Step::StartScheduler);
        let busy = [2_000, 10_000, STORM.as_millis() as u64][world.random.random_range(0..3)];
        (0..world.workers.len()).for_each(|worker| world.within(100, Step::WorkerConnects(worker)));
        let requests = [
            (Request::Submit, 1..5),
            (Request::Cancel, 0..2),
            (Request::Retry, 0..3),
            (Request::Grow, 0..3),
            (Request::Update, 0..4),
            (Request::Hold, 0..3),
            (Request::Remove, 0..3),
        ];
        for (request, counts) in requests {
            (0..world.random.random_range(counts)).for_each(|_| world.within(busy, Step::Request(request)));
        }
        (0..world.random.random_range(0..12)).for_each(|_| world.within(busy, Step::Fault));
        world
    }

    /// One with these hosts, in which nothing goes wrong and nobody asks for anything.
    pub fn calm(agents: Vec<Agent>, workers: Vec<Worker>) -> World {
        let random = World::new(0);
        let mut world = World { agents, workers, calm_from: random.now, steps: BTreeMap::new(), ..random };
        world.within(1, Step::StartScheduler);
        (0..world.workers.len()).for_each(|worker| world.within(100, Step::WorkerConnects(worker)));
        world
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn at(&mut self, time: Time, step: Step) {
        let serial = self.serial();
        self.steps.insert((time, serial), step);
    }

    pub fn delay(&mut self, most_millis: u64) -> Time {
        self.now + Duration::from_micros(self.random.random_range(1..=most_millis * 1000))
    }

    pub fn within(&mut self, millis: u64, step: Step) {
        let time = self.delay(millis);
        self.at(time, step);
    }

    /// Never true once the storm is over.
    pub fn unlucky(&mut self, chance: f64) -> bool {
        self.now < self.calm_from && self.random.random_bool(chance)
    }

    /// Drops, repeats, delays and so reorders.
    pub fn send_badly(&mut self, step: impl Fn() -> Step) {
        for _ in 0..usize::from(!self.unlucky(self.loss)) + usize::from(self.unlucky(self.loss)) {
            let most = if self.unlucky(self.loss) { 3000 } else { 2 };
            self.within(most, step());
        }
    }

    pub fn run(mut self) -> Totals {
        let end = self.calm_from + CALM;
        let trace = std::env::var_os("TRACE").is_some();
        loop {
            let next_step = self.steps.keys().next().map(|(time, _)| *time);
            let executors = earliest(self.executors().map(|executor| executor.deadline()));
            let slurm = self.slurm.as_ref().map(|slurm| slurm.next_round);
            let deadlines = [next_step, self.scheduler.as_ref().and_then(Scheduler::deadline), executors, slurm];
            let Some(next) =
                earliest(deadlines).filter(|next| *next < end && (next_step.is_some() || !self.is_at_rest()))
            else {
                break;
            };
            self.now = self.now.max(next);
            if let Some(step) =
                self.steps.first_entry().filter(|entry| entry.key().0 <= self.now).map(|entry| entry.remove())
            {
                if trace {
                    println!("{:.4} {}", (self.now - Time(1 << 50)).as_secs_f64(), describe(&step));
                }
                self.take(step);
            }
            self.run_slurm();
            self.run_agents();
            self.run_workers();
            self.check_gpus();
            self.run_scheduler();
            if let Some(scheduler) = &self.scheduler {
                scheduler.core.check_invariants().unwrap();
            }
        }
        self.check_the_end()
    }

    pub fn executors(&mut self) -> impl Iterator<Item = &mut Executor> {
        let on_agents = self.agents.iter_mut().flat_map(|agent| agent.executors.values_mut());
        on_agents
            .map(|(executor, _)| executor)
            .chain(self.workers.iter_mut().flat_map(|worker| worker.executors.values_mut()))
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Request(request) => self.ask(request),
            Step::Fault => self.strike(),
            Step::StartScheduler => self.start_scheduler(),
            Step::Commit(run) => self.commit(run),
            Step::Committed(run) => self.committed(run),
            Step::Subscribe(run) => self.subscribe(run),
            Step::Call(stream, call) => self.master_takes(stream, *call),
            Step::Event(stream, event) => self.scheduler_takes(stream, Some(*event)),
            Step::StreamEnded(stream) => self.scheduler_takes(stream, None),
            Step::MasterReturns => self.master.is_down = false,
            Step::Allocate => self.allocate(),
            Step::Launch(life, task) => self.launch(life, *task),
            Step::ToExecutor(executor, data) => self.executor_takes(&executor, &data),
            Step::ToScheduler(executor, data) => self.pass_to_scheduler(executor, data),
            Step::Thaw(process, is_overdue) => self.thaw(process, is_overdue),
            Step::ResendUpdates => self.resend_updates(),
            Step::AgentReturns(agent) => self.agent_returns(agent),
            Step::WorkerConnects(worker) => self.connect_worker(worker),
            Step::ToWorker(link, message) => self.worker_takes(link, *message),
            Step::FromWorker(link, message) => self.registry_takes(link, Some(*message)),
            Step::LinkClosed(link) => self.registry_takes(link, None),
        }
    }
}

fn describe(step: &Step) -> String {
    match step {
        Step::ToExecutor(executor, data) => format!("to {executor}: {}", String::from_utf8_lossy(data)),
        Step::ToScheduler(executor, data) => format!("from {executor}: {}", String::from_utf8_lossy(data)),
        Step::Launch(_, task) => format!("launch {} {}", task.task_id.value, String::from_utf8_lossy(task.data())),
        Step::Call(_, call) => format!("call {:?} {:?} {:?}", call.r#type(), call.shutdown, call.reconcile),
        Step::Event(_, event) if event.offers.is_some() || event.message.is_some() => "offers or a message".into(),
        Step::Event(_, event) => format!("event {:?} {:?}", event.update, event.failure),
        other => format!("{other:?}"),
    }
}
