//! A large cluster without faults, in virtual time: the real core, Mesos session and lease loops around a model of
//! the master. The store takes no time. `bench/scale.rs` runs it at full size.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anagrammer_executors::lease_loop::{LeaseLoop, Next};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{ExecutorKind, Json, Outcome};
use anagrammer_proto::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::mesos::scheduler::{Call, Event, call, event};
use anagrammer_proto::mesos::{self, TaskState};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::task;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::Keys;
use anagrammer_scheduler::core::{self, Action, Core, Counters, Items, Job, Record};
use anagrammer_scheduler::mesos::{Framework, Output, Program, Session};

const TICK: Duration = Duration::from_millis(10);
const TICKS_A_SECOND: usize = 100;
pub const SLOTS: usize = 4;

#[derive(Default)]
pub struct Figures {
    pub placed: u64,
    pub finished: u64,
    /// Real time spent in the core.
    pub in_core: Duration,
    pub seconds: usize,
    pub most_calls_in_a_second: usize,
    pub calls: usize,
}

#[derive(Default)]
struct Agent {
    executor: Option<(ExecutorId, mesos::ExecutorId, LeaseLoop)>,
    /// Each slot, with when its member ends.
    slots: BTreeMap<LeaseId, Option<Time>>,
    is_offered: bool,
    wakes: Option<usize>,
}

pub struct Model {
    core: Core,
    session: Session,
    agents: Vec<Agent>,
    homes: BTreeMap<ExecutorId, usize>,
    to_core: Vec<core::Event>,
    wake_ups: BTreeMap<usize, Vec<usize>>,
    is_suppressed: bool,
    tick: usize,
    calls_by_tick: Vec<usize>,
    result: Json,
    figures: Figures,
}

fn agent_id(at: usize) -> mesos::AgentId {
    mesos::AgentId { value: at.to_string() }
}

fn update(lease: LeaseId, agent: usize, state: TaskState) -> Event {
    let task_id = mesos::TaskId { value: task::task_id(lease, ExecutorKind::Generic) };
    let status = mesos::TaskStatus {
        task_id,
        state: state.into(),
        agent_id: Some(agent_id(agent)),
        uuid: Some(Vec::new()),
        ..Default::default()
    };
    Event { update: Some(event::Update { status }), ..Event::default() }
}

impl Model {
    /// Queues so many jobs, each of so many members that take 0.5 to 1.5 s.
    pub fn new(agents: usize, jobs: u64, members: u32) -> Model {
        Model::with_jobs(agents, jobs, members, |_, _| {})
    }

    /// The same, with a change to each job. That is given the job's number.
    pub fn with_jobs(agents: usize, jobs: u64, members: u32, change: impl Fn(u64, &mut Job)) -> Model {
        let framework = Framework {
            programs: [(ExecutorKind::Generic, Program::default())].into(),
            keys: Some(Keys([0; 32])),
            ..Framework::default()
        };
        let mut core = Core::new(Counters { epoch: 1, ..Counters::default() });
        let mut session = Session::new(framework);
        for number in 0..jobs {
            let items =
                if members == 1 { Items::None } else { Items::Range { first: 0, step: 1, count: members, width: 0 } };
            let mut job =
                Job::new(ExecutorKind::Generic, "job", Resources::new(1.0, 128.0, 0.0), Json::of(&number), items);
            change(number, &mut job);
            core.submit(job);
        }
        let subscribed = event::Subscribed { heartbeat_interval_seconds: Some(1e6), ..Default::default() };
        session.event(Event { subscribed: Some(subscribed), ..Event::default() }, Time(0));
        (0..agents).for_each(|at| session.set_route(&agent_id(at), String::new()));
        let agents = std::iter::repeat_with(Agent::default).take(agents).collect();
        Model {
            core,
            session,
            agents,
            homes: BTreeMap::new(),
            to_core: Vec::new(),
            wake_ups: BTreeMap::new(),
            is_suppressed: false,
            tick: 0,
            calls_by_tick: Vec::new(),
            result: Json::of(&CommandResult { exit_code: Some(0), started: Time::now(), ..CommandResult::default() }),
            figures: Figures::default(),
        }
    }

    fn now(&self) -> Time {
        Time(0) + TICK * self.tick as u32
    }

    pub fn run_until(mut self, finished: u64, mut store: impl FnMut(&[Record])) -> Figures {
        while self.figures.finished < finished {
            assert!(self.tick < 100_000 * TICKS_A_SECOND, "the work has stalled");
            self.calls_by_tick.push(0);
            if self.tick.is_multiple_of(TICKS_A_SECOND) {
                self.allocate();
            }
            self.wake_ups.remove(&self.tick).into_iter().flatten().for_each(|at| self.run_agent(at));
            self.session.tick(self.now());
            self.run_session();
            self.run_core(&mut store);
            self.run_session();
            self.tick += 1;
        }
        let busiest = self.calls_by_tick.windows(TICKS_A_SECOND).map(|second| second.iter().sum()).max().unwrap_or(0);
        Figures {
            seconds: self.tick / TICKS_A_SECOND,
            most_calls_in_a_second: busiest,
            calls: self.calls_by_tick.iter().sum(),
            ..self.figures
        }
    }

    fn run_core(&mut self, store: impl FnMut(&[Record])) {
        let now = self.now();
        let events = std::mem::take(&mut self.to_core);
        let began = Instant::now();
        let mut commands = Vec::new();
        let mut stored = Vec::new();
        self.core.handle_all(events, now);
        self.core.decide(now);
        while let Some(action) = self.core.poll() {
            match action {
                Action::Store(records) => {
                    stored.push(records);
                    self.core.stored();
                }
                Action::Command(command) => commands.push(command),
            }
        }
        self.figures.in_core += began.elapsed();
        stored.iter().map(Vec::as_slice).for_each(store);
        for record in stored.into_iter().flatten() {
            match record {
                Record::Assigned { count, .. } => self.figures.placed += u64::from(count),
                Record::Attempted(attempt) => self.figures.finished += u64::from(attempt.last),
                _ => {}
            }
        }
        commands.into_iter().for_each(|command| self.session.command(command, now));
    }

    fn run_session(&mut self) {
        while let Some(output) = self.session.poll(self.now()) {
            match output {
                Output::Event(event) => self.to_core.push(event),
                Output::Direct(executor, orders) => self.deliver(self.homes[&executor], ToExecutor::Orders(orders)),
                Output::Call(call) => self.take_call(*call),
                other => panic!("{other:?}"),
            }
        }
    }

    fn allocate(&mut self) {
        let open = self
            .agents
            .iter_mut()
            .enumerate()
            .filter(|(_, agent)| !self.is_suppressed && !agent.is_offered && agent.slots.len() < SLOTS);
        let offers = open.map(|(at, agent)| {
            agent.is_offered = true;
            let free = (SLOTS - agent.slots.len()) as f64;
            let own = if agent.executor.is_some() { 0.0 } else { 0.01 };
            let scalar = |name: &str, value| mesos::Resource {
                name: name.into(),
                scalar: Some(mesos::value::Scalar { value }),
                ..Default::default()
            };
            let executor_ids = agent.executor.iter().map(|(_, id, _)| id.clone()).collect();
            mesos::Offer {
                id: mesos::OfferId { value: at.to_string() },
                agent_id: agent_id(at),
                resources: vec![scalar("cpus", free + own), scalar("mem", 4096.0)],
                executor_ids,
                ..Default::default()
            }
        });
        let offers = Some(event::Offers { offers: offers.collect() });
        self.session.event(Event { offers, ..Event::default() }, self.now());
    }

    fn take_call(&mut self, call: Call) {
        self.calls_by_tick[self.tick] += 1;
        let kind = call.r#type();
        let number = |text: &str| text.parse::<usize>().unwrap();
        let answered = call
            .accept
            .iter()
            .flat_map(|accept| &accept.offer_ids)
            .chain(call.decline.iter().flat_map(|decline| &decline.offer_ids));
        answered.for_each(|offer| self.agents[number(&offer.value)].is_offered = false);
        let operations = call.accept.into_iter().flat_map(|accept| accept.operations);
        operations
            .flat_map(|operation| operation.launch)
            .flat_map(|launch| launch.task_infos)
            .for_each(|task| self.launch(number(&task.agent_id.value), task));
        if let Some(message) = call.message {
            self.deliver(
                number(&message.agent_id.value),
                ToExecutor::Orders(serde_json::from_slice(&message.data).unwrap()),
            );
        }
        if let Some(shutdown) = call.shutdown {
            self.agents[number(&shutdown.agent_id.value)].executor.take_if(|(_, id, _)| *id == shutdown.executor_id);
        }
        if matches!(kind, call::Type::Revive | call::Type::Suppress) {
            self.is_suppressed = kind == call::Type::Suppress;
            self.allocate();
        }
    }

    fn launch(&mut self, at: usize, task: mesos::TaskInfo) {
        let grant = task::unpack(&task).unwrap();
        let name = task.executor.unwrap().executor_id;
        let id = ExecutorId(name.value.rsplit('.').next().unwrap().parse().unwrap());
        self.homes.insert(id, at);
        self.agents[at].executor.get_or_insert_with(|| (id, name, LeaseLoop::new(0)));
        self.agents[at].slots.insert(grant.lease, None);
        self.session.set_linked(id, grant.contact.as_ref().is_some_and(|contact| contact.takes_stream));
        self.session.event(update(grant.lease, at, TaskState::TaskRunning), self.now());
        self.deliver(at, ToExecutor::Grant(grant));
    }

    fn deliver(&mut self, at: usize, message: ToExecutor) {
        let now = self.now();
        self.agents[at]
            .executor
            .iter_mut()
            .zip([message])
            .for_each(|((_, _, machine), message)| machine.handle(message, now));
        self.run_agent(at);
    }

    fn run_agent(&mut self, at: usize) {
        let now = self.now();
        let Agent { executor: Some((id, _, machine)), slots, wakes, .. } = &mut self.agents[at] else { return };
        for (lease, ends) in slots.iter_mut() {
            ends.take_if(|at| *at <= now)
                .inspect(|_| machine.finish(*lease, Outcome::Succeeded(self.result.clone()), now));
            if let Some(Next::Run(work)) = ends.is_none().then(|| machine.next(*lease, now)) {
                *ends = Some(
                    now + Duration::from_millis(
                        500 + (work.member.job.0 * 7919 + u64::from(work.member.index) * 104_729) % 1000,
                    ),
                );
            }
        }
        machine.tick(now);
        while let Some(message) = machine.poll(now) {
            match message {
                FromExecutor::Reports(reports) => self.session.on_direct_reports(*id, reports),
                FromExecutor::Released(lease) => {
                    _ = slots
                        .remove(&lease)
                        .map(|_| self.session.event(update(lease, at, TaskState::TaskFinished), now))
                }
                FromExecutor::Forgotten => {}
            }
        }
        let next = slots.values().copied().chain([machine.deadline()]).flatten().min();
        let next = next.map(|at| (at.0.div_ceil(TICK.as_micros() as u64) as usize).max(self.tick + 1));
        if std::mem::replace(wakes, next) != next {
            next.inspect(|tick| self.wake_ups.entry(*tick).or_default().push(at));
        }
    }
}
