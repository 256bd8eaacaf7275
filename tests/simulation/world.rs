//! Virtual time, and the steps that happen in it.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::mesos::TaskInfo;
use anagrammer_proto::mesos::scheduler::{Call, Event};
use anagrammer_proto::time::{Time, earliest};
use anagrammer_scheduler::store::Store;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::agents::Agent;
use crate::audit::{Audit, Totals};
use crate::master::Master;
use crate::scheduler::Scheduler;

/// Jobs arrive and faults strike for this long. Then everything must come to rest by itself.
const STORM: Duration = Duration::from_secs(40);
const CALM: Duration = Duration::from_secs(1800);

#[derive(Debug)]
pub enum Step {
    Submit,
    Cancel,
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
    /// By executor and process.
    Finish(String, u32, LeaseId),
    ResendUpdates,
    AgentReturns(usize),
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
    pub audit: Audit,
    serial: u64,
    calm_from: Time,
    steps: BTreeMap<(Time, u64), Step>,
}

impl World {
    pub fn new(seed: u64) -> World {
        let (mut random, now) = (StdRng::seed_from_u64(seed), Time(1 << 50));
        let agents = (0..random.random_range(1..4))
            .map(|at| Agent::new(if at == 0 { 2 } else { random.random_range(1..4) }))
            .collect();
        let (loss, frailty) =
            ([0.0, 0.05, 0.25][random.random_range(0..3)], [0.0, 0.01, 0.05][random.random_range(0..3)]);
        let (store, master, audit) = (Store::in_memory().unwrap(), Master::default(), Audit::default());
        let mut world = World {
            now,
            random,
            loss,
            frailty,
            store,
            scheduler: None,
            master,
            agents,
            audit,
            serial: 0,
            calm_from: now + STORM,
            steps: BTreeMap::new(),
        };
        world.within(1, Step::StartScheduler);
        let busy = [2_000, 10_000, STORM.as_millis() as u64][world.random.random_range(0..3)];
        let kinds: [(fn() -> Step, _); 3] = [(|| Step::Submit, 1..6), (|| Step::Cancel, 0..2), (|| Step::Fault, 0..10)];
        for (step, counts) in kinds {
            (0..world.random.random_range(counts)).for_each(|_| world.within(busy, step()));
        }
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
        let (end, trace) = (self.calm_from + CALM, std::env::var_os("TRACE").is_some());
        loop {
            let next_step = self.steps.keys().next().map(|(time, _)| *time);
            let deadlines =
                [next_step, self.scheduler.as_ref().and_then(Scheduler::deadline), self.executor_deadline()];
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
            self.run_executors();
            self.run_scheduler();
        }
        self.check_the_end()
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Submit => self.submit(),
            Step::Cancel => self.cancel(),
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
            Step::Finish(executor, process, lease) => self.finish(&executor, process, lease),
            Step::ResendUpdates => self.resend_updates(),
            Step::AgentReturns(agent) => self.agent_returns(agent),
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
