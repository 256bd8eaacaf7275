//! A model of Mesos agents.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anagrammer_proto::lease::{self, FromExecutor, ToExecutor};
use anagrammer_proto::mesos::scheduler::{Event, call, event};
use anagrammer_proto::mesos::task_status::Source;
use anagrammer_proto::mesos::{AgentId, ExecutorId, TaskId, TaskInfo, TaskState, TaskStatus};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::task::{lease_of, unpack};

use crate::executor::{Executor, Health};
use crate::master::{agent_number, status, total};
use crate::resources::GPUS;
use crate::world::{Step, World};

const UPDATE_RESEND: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Agent {
    pub size: Resources,
    pub is_cut_off: bool,
    pub health: Health,
    /// Each with its share of the agent.
    pub executors: BTreeMap<String, (Executor, Resources)>,
    /// Each is kept until its last update is acknowledged.
    pub tasks: BTreeMap<String, Task>,
}

pub struct Task {
    pub id: TaskId,
    pub state: TaskState,
    pub executor: String,
    resources: Resources,
    unacknowledged: VecDeque<TaskStatus>,
}

/// Ours, from the name that Mesos knows.
pub fn executor_id(name: &str) -> lease::ExecutorId {
    lease::ExecutorId(name.rsplit('.').next().unwrap().parse().unwrap())
}

impl Agent {
    pub fn new(cpus: u8, health: Health) -> Agent {
        Agent { size: Resources::new(cpus.into(), 1024.0, GPUS.into()), health, ..Agent::default() }
    }

    pub fn live_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().filter(|task| task.state == TaskState::TaskRunning)
    }

    pub fn in_tasks(&self) -> Resources {
        self.live_tasks().map(|task| task.resources).sum()
    }
}

impl World {
    fn agent_of(&self, executor: &str) -> Option<usize> {
        self.agents.iter().position(|agent| agent.executors.contains_key(executor))
    }

    fn reachable(&mut self, executor: &str) -> Option<&mut Executor> {
        let mut agents = self.agents.iter_mut().filter(|agent| !agent.is_cut_off);
        agents.find_map(|agent| agent.executors.get_mut(executor)).map(|(executor, _)| executor)
    }

    pub fn executor_share(&self, executor: &str) -> Option<Resources> {
        let staging = self
            .master
            .staging
            .values()
            .flat_map(|task| &task.executor)
            .find(|info| info.executor_id.value == executor);
        self.agent_of(executor)
            .map(|agent| self.agents[agent].executors[executor].1)
            .or(staging.map(|info| total(&info.resources)))
    }

    pub fn launch(&mut self, life: u64, task: TaskInfo) {
        let process = self.serial() as u32;
        let number = agent_number(&task.agent_id);
        if life != self.master.life || self.master.staging.remove(&task.task_id.value).is_none() {
            return;
        }
        let agent = &mut self.agents[number];
        let info = task.executor.as_ref().unwrap();
        let name = info.executor_id.value.clone();
        let start = || (Executor::new(executor_id(&name), process), total(&info.resources));
        let (executor, _) = agent.executors.entry(name.clone()).or_insert_with(start);
        executor.deliver(ToExecutor::Grant(unpack(&task).unwrap()), self.now);
        let id = task.task_id;
        let resources = total(&task.resources);
        agent.tasks.insert(
            id.value.clone(),
            Task {
                id: id.clone(),
                state: TaskState::TaskStaging,
                executor: name,
                resources,
                unacknowledged: VecDeque::new(),
            },
        );
        self.update(number, &id, TaskState::TaskRunning, Source::Executor);
    }

    fn update(&mut self, agent: usize, id: &TaskId, state: TaskState, source: Source) {
        let uuid = Some(self.serial().to_le_bytes().into());
        let agent_id = Some(AgentId { value: agent.to_string() });
        let task = self.agents[agent].tasks.get_mut(&id.value).unwrap();
        task.state = state;
        task.unacknowledged.push_back(TaskStatus { uuid, agent_id, ..status(id, state, source, None) });
        if task.unacknowledged.len() == 1 {
            self.forward_update(agent, &id.value);
        }
        self.plan_resend();
        self.plan_allocation();
    }

    fn forward_update(&mut self, agent: usize, task: &str) {
        let next = self.agents[agent].tasks.get(task).and_then(|task| task.unacknowledged.front().cloned());
        if let Some(status) = next.filter(|_| !self.agents[agent].is_cut_off) {
            self.emit_update(status);
        }
    }

    pub fn forward_all_updates(&mut self) {
        for agent in 0..self.agents.len() {
            self.agents[agent]
                .tasks
                .keys()
                .cloned()
                .collect::<Vec<_>>()
                .iter()
                .for_each(|task| self.forward_update(agent, task));
        }
    }

    fn plan_resend(&mut self) {
        let is_needed =
            self.agents.iter().flat_map(|agent| agent.tasks.values()).any(|task| !task.unacknowledged.is_empty());
        if is_needed && !std::mem::replace(&mut self.master.resend_due, true) {
            self.at(self.now + UPDATE_RESEND, Step::ResendUpdates);
        }
    }

    pub fn resend_updates(&mut self) {
        self.master.resend_due = false;
        self.forward_all_updates();
        self.plan_resend();
    }

    pub fn acknowledge(&mut self, call::Acknowledge { agent_id, task_id, uuid }: call::Acknowledge) {
        let number = agent_number(&agent_id);
        let id = task_id.value;
        let agent = &mut self.agents[number];
        let Some(task) = agent.tasks.get_mut(&id).filter(|_| !agent.is_cut_off) else { return };
        if task.unacknowledged.pop_front_if(|status| status.uuid() == uuid).is_some() {
            if task.unacknowledged.is_empty() && task.state != TaskState::TaskRunning {
                agent.tasks.remove(&id);
            }
            self.forward_update(number, &id);
        }
    }

    pub fn kill(&mut self, task: &TaskId) {
        let owner = self.agents.iter().find_map(|agent| agent.tasks.get(&task.value)).map(|task| task.executor.clone());
        let now = self.now;
        if let Some(executor) = owner.and_then(|owner| self.reachable(&owner)) {
            executor.deliver(ToExecutor::Revoke(lease_of(&task.value).unwrap()), now);
        }
    }

    pub fn shut_down(&mut self, executor: &str) {
        if self.reachable(executor).is_some() {
            self.end_executor(executor, TaskState::TaskKilled, Source::Executor);
        }
    }

    pub fn end_executor(&mut self, name: &str, state: TaskState, source: Source) {
        let Some(number) = self.agent_of(name) else { return };
        self.agents[number].executors.remove(name);
        let open: Vec<_> =
            self.agents[number].live_tasks().filter(|task| task.executor == name).map(|task| task.id.clone()).collect();
        open.iter().for_each(|task| self.update(number, task, state, source));
        if !self.agents[number].is_cut_off && !self.unlucky(0.3) {
            let agent_id = Some(AgentId { value: number.to_string() });
            let executor_id = Some(ExecutorId { value: name.into() });
            self.emit(Event {
                failure: Some(event::Failure { agent_id, executor_id, status: None }),
                ..Event::default()
            });
        }
    }

    pub fn executor_takes(&mut self, executor: &str, data: &[u8]) {
        let now = self.now;
        if let Some(executor) = self.reachable(executor) {
            executor.deliver(ToExecutor::Orders(serde_json::from_slice(data).unwrap()), now);
        }
    }

    pub fn pass_to_scheduler(&mut self, executor: String, data: Vec<u8>) {
        let agent_id = AgentId { value: self.agent_of(&executor).unwrap_or(0).to_string() };
        self.emit(Event {
            message: Some(event::Message { agent_id, executor_id: ExecutorId { value: executor }, data }),
            ..Event::default()
        });
    }

    pub fn run_agents(&mut self) {
        let mut messages = Vec::new();
        for (number, agent) in self.agents.iter_mut().enumerate() {
            for (name, (executor, _)) in &mut agent.executors {
                let said = executor.run(agent.health, &mut self.audit, self.now);
                messages.extend(said.into_iter().map(|message| (number, name.clone(), message)));
            }
        }
        for (agent, name, message) in messages {
            match message {
                FromExecutor::Reports(_) if self.agents[agent].is_cut_off => {}
                FromExecutor::Reports(reports) => {
                    self.send_badly(|| Step::ToScheduler(name.clone(), serde_json::to_vec(&reports).unwrap()))
                }
                FromExecutor::Released(lease) => {
                    let task = self.agents[agent]
                        .live_tasks()
                        .find(|task| lease_of(&task.id.value) == Some(lease))
                        .unwrap()
                        .id
                        .clone();
                    self.update(agent, &task, TaskState::TaskFinished, Source::Executor);
                }
                FromExecutor::Forgotten => self.end_executor(&name, TaskState::TaskFailed, Source::Agent),
            }
        }
    }
}
