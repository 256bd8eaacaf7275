//! Joins a core to lease loops over a perfect network. A member's item is how many milliseconds it takes,
//! with a `!` after it if it fails.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_executors::lease_loop::{LeaseLoop, Next};
use anagrammer_proto::api::State;
use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member, Outcome};
use anagrammer_proto::lease::{FromExecutor, LeaseId, Order, ToExecutor};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::{Time, earliest};
use anagrammer_scheduler::core::*;

const HOP: Duration = Duration::from_micros(200);

pub fn job(cpus: f64, items: &[&str]) -> Job {
    Job::new(ExecutorKind::Finder, "test", Resources::new(cpus, 1.0, 0.0), Json::of(&()), items.iter().collect())
}

/// Why an agent runs nothing.
#[derive(Clone, Copy)]
pub enum Flaw {
    Sick,
    /// It takes ten seconds to find that out.
    LacksProgram,
}

struct Slot {
    agent: AgentId,
    executor: ExecutorId,
    resources: Resources,
    /// When the running member ends, and whether it then takes its executor with it.
    busy: Option<(Time, bool)>,
    fails: bool,
    /// Its member is `outgrow`, which needs 2 MiB.
    is_too_small: bool,
}

#[derive(Default)]
pub struct Rig {
    pub core: Core,
    pub store_takes: Duration,
    pub starts: Vec<(Member, Time)>,
    pub hosts: BTreeMap<Member, AgentId>,
    pub verdicts: BTreeMap<Member, Verdict>,
    pub endings: BTreeMap<JobId, State>,
    pub leases_opened: usize,
    pub messages: usize,
    pub wants_offers: bool,
    pub executors: BTreeMap<ExecutorId, LeaseLoop>,
    pub flaws: BTreeMap<std::sync::Arc<str>, Flaw>,
    pub specs_resent: usize,
    /// How many orders to stop a job's members were sent.
    pub cancels: usize,
    agents: Vec<(AgentId, Resources)>,
    slots: BTreeMap<LeaseId, Slot>,
    now: Time,
    stored_at: Option<Time>,
    last_verdict: Time,
    offers_out: usize,
    offers_due: bool,
    is_dirty: bool,
}

impl Rig {
    pub fn new(cpus: &[f64]) -> Rig {
        let size = |cpus: &f64| Resources::new(*cpus, if *cpus > 0.0 { 999.0 } else { 0.0 }, 0.0);
        Rig::of_sizes(&Vec::from_iter(cpus.iter().map(size)))
    }

    pub fn of_sizes(sizes: &[Resources]) -> Rig {
        let agent =
            |(at, size): (usize, &Resources)| (AgentId { source: Source::Hosts, name: at.to_string().into() }, *size);
        Rig {
            core: Core::new(Counters { epoch: 1, ..Counters::default() }),
            agents: sizes.iter().enumerate().map(agent).collect(),
            ..Rig::default()
        }
    }

    /// Runs until nothing more can happen, and says when the last result came.
    pub fn run(&mut self) -> Duration {
        self.run_for(Duration::from_secs(3600));
        self.last_verdict - Time(0)
    }

    pub fn run_for(&mut self, span: Duration) -> Time {
        let end = self.now + span;
        while self.now < end {
            self.step_core();
            self.step_executors();
            let running = self.slots.values().map(|slot| slot.busy.map(|(until, _)| until));
            let others = [
                self.core.deadline(),
                self.stored_at,
                std::mem::take(&mut self.is_dirty).then(|| self.now + HOP),
                Some(end),
            ];
            self.now = earliest(running.chain(others).chain(self.executors.values().map(LeaseLoop::deadline)))
                .unwrap()
                .max(self.now);
        }
        self.now
    }

    /// Another framework takes the idle agent, for good.
    pub fn give_away(&mut self, agent: usize) {
        self.agents.remove(agent);
    }

    /// They hear nothing more and say nothing more, and keep their resources.
    pub fn freeze_executors(&mut self) {
        self.executors.clear();
        self.slots.values_mut().for_each(|slot| slot.busy = None);
    }

    fn tell(&mut self, event: Event) {
        self.is_dirty = true;
        self.core.handle(event, self.now);
    }

    fn step_core(&mut self) {
        self.stored_at.take_if(|at| *at <= self.now).inspect(|_| self.core.stored());
        self.core.decide(self.now);
        while let Some(action) = self.core.poll() {
            match action {
                Action::Store(records) => self.store(records),
                Action::Command(command) => self.obey(command),
            }
        }
        if self.offers_out == 0 && std::mem::take(&mut self.offers_due) {
            for (agent, size) in self.agents.clone() {
                let used = self.slots.values().filter(|slot| slot.agent == agent).map(|slot| slot.resources).sum();
                self.offers_out += 1;
                self.tell(Event::Offer(Offer {
                    id: String::new(),
                    agent_info: Default::default(),
                    agent,
                    resources: size - used,
                }));
            }
        }
    }

    fn store(&mut self, records: Vec<Record>) {
        self.stored_at = Some(self.now + self.store_takes);
        for record in records {
            if let Record::Ended(job, state) = record {
                self.endings.insert(job, state);
            }
            if let Record::Attempted(Attempt { member, verdict, last: true, .. }) = record {
                assert!(self.verdicts.insert(member, verdict).is_none(), "two results for {member:?}");
                self.last_verdict = self.now;
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Answer { agent, launches, .. } => {
                self.offers_out -= 1;
                for Launch { executor, resources, grant, .. } in launches {
                    self.leases_opened += 1;
                    self.slots.insert(
                        grant.lease,
                        Slot {
                            agent: agent.clone(),
                            executor,
                            resources,
                            busy: None,
                            fails: false,
                            is_too_small: false,
                        },
                    );
                    self.executors
                        .entry(executor)
                        .or_insert_with(|| LeaseLoop::new(0))
                        .handle(ToExecutor::Grant(grant), self.now);
                }
            }
            Command::Send { executor, orders, .. } => {
                self.messages += 1;
                let has_spec = |order: &&Order| matches!(order, Order::Run(batch) if batch.spec.is_some());
                self.cancels += orders.items.iter().filter(|order| matches!(order, Order::Cancel(JobId(1..)))).count();
                self.specs_resent += orders.items.iter().filter(has_spec).count();
                self.executors
                    .entry(executor)
                    .and_modify(|machine| machine.handle(ToExecutor::Orders(orders), self.now));
            }
            Command::Shutdown { executor, .. } => self.remove(executor),
            Command::Revive | Command::Suppress => {
                self.wants_offers = matches!(command, Command::Revive);
                self.offers_due = self.wants_offers;
            }
            Command::Synced { .. } => {}
        }
    }

    fn remove(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        self.slots.retain(|_, slot| slot.executor != executor);
    }

    fn step_executors(&mut self) {
        let mut events = Vec::new();
        let mut crashed = Vec::new();
        for (lease, slot) in &mut self.slots {
            let Some(machine) = self.executors.get_mut(&slot.executor) else { continue };
            let (outcome, millis): (fn(Json) -> Outcome, _) = match self.flaws.get(&slot.agent.name) {
                Some(Flaw::Sick) => (Outcome::HostFault, Some(1)),
                Some(Flaw::LacksProgram) => (Outcome::Unstartable, Some(10_000)),
                None if slot.fails => (Outcome::Failed, None),
                None => (Outcome::Succeeded, None),
            };
            match slot.busy.take_if(|(until, _)| *until <= self.now) {
                Some((_, true)) => crashed.push(slot.executor),
                Some(_) if slot.is_too_small => {
                    events.push(Event::LeaseEnded(*lease, Ending::OutOfMemory("Memory limit exceeded".into())));
                    crashed.push(slot.executor);
                }
                Some(_) => machine.finish(*lease, outcome(Json::of(&())), self.now),
                None => {}
            }
            if slot.busy.is_none()
                && let Next::Run(work) = machine.next(*lease, self.now)
            {
                slot.busy = Some((
                    self.now
                        + Duration::from_millis(
                            millis.or(work.item.split(['!', ' ']).next().unwrap().parse().ok()).unwrap_or(50),
                        ),
                    work.item == "crash",
                ));
                slot.fails = work.item.ends_with('!');
                slot.is_too_small = work.item == "outgrow" && slot.resources.mebibytes() < 2.0;
                self.hosts.insert(work.member, slot.agent.clone());
                self.starts.push((work.member, self.now));
            }
        }
        for executor in crashed {
            self.remove(executor);
            events.push(Event::ExecutorLost { executor, cause: "crashed".into() });
        }
        for (id, machine) in &mut self.executors {
            machine.tick(self.now);
            while let Some(message) = machine.poll(self.now) {
                self.messages += 1;
                events.push(match message {
                    FromExecutor::Forgotten => panic!("an idle executor was not retired"),
                    FromExecutor::Reports(reports) => Event::Reports(*id, reports),
                    FromExecutor::Released(lease) => {
                        self.slots.remove(&lease).map(|_| Event::LeaseEnded(lease, Ending::Released)).unwrap()
                    }
                });
            }
        }
        events.into_iter().for_each(|event| self.tell(event));
    }
}
