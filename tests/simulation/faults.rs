//! The large faults. Lost messages and crashes in mid-step are drawn where they happen.

use std::time::Duration;

use anagrammer_proto::mesos::scheduler::{Event, event};
use anagrammer_proto::mesos::task_status::Source;
use anagrammer_proto::mesos::{AgentId, TaskState};
use rand::RngExt;

use crate::agents::executor_id;
use crate::master::{agent_number, status};
use crate::world::{Step, World};

/// Longer than the scheduler waits for any executor.
const LONG_FREEZE: Duration = Duration::from_secs(2400);

impl World {
    pub fn strike(&mut self) {
        self.audit.totals.count("faults", 1);
        let agent = self.random.random_range(0..self.agents.len());
        match self.random.random_range(0..13) {
            0 => self.crash_scheduler(),
            1 => self.master.stream.into_iter().for_each(|stream| self.break_stream(stream)),
            2 => self.crash_master(),
            3 => self.rescind_offers(agent),
            4 => self.agents[agent]
                .executors
                .keys()
                .next()
                .cloned()
                .into_iter()
                .for_each(|executor| self.crash_executor(&executor)),
            5 => self.cut_off(agent),
            6 | 7 => self.freeze_executor(),
            8 | 9 => self.sicken_host(),
            10 | 11 => self.strike_worker(),
            _ => {
                self.cut_off(agent);
                self.agents[agent]
                    .executors
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|executor| self.crash_executor(executor));
                // A reboot forgets the updates too.
                self.agents[agent].tasks.clear();
            }
        }
    }

    fn strike_worker(&mut self) {
        let Some(number) = (!self.workers.is_empty()).then(|| self.random.random_range(0..self.workers.len())) else {
            return;
        };
        let executors = Vec::from_iter(self.workers[number].executors.keys().copied());
        match self.random.random_range(0..4) {
            0 => executors.first().into_iter().for_each(|executor| self.crash_workers_executor(number, *executor)),
            _ if self.workers[number].is_local() => {}
            1 => self.kill_worker(number),
            2 => self.break_link(number, 2000),
            _ => {
                executors.into_iter().for_each(|executor| self.audit.excuse(executor));
                self.break_link(number, 60_000);
            }
        }
    }

    fn sicken_host(&mut self) {
        let until = if self.random.random_bool(0.5) { self.delay(10_000) } else { self.now + LONG_FREEZE / 2 };
        let chosen = self.random.random_range(0..self.agents.len() + self.workers.len());
        let agents = self.agents.iter_mut().skip(1).map(|agent| &mut agent.health);
        if let Some(health) = agents.chain(self.workers.iter_mut().map(|worker| &mut worker.health)).nth(chosen) {
            health.sick_until = until;
        }
    }

    fn freeze_executor(&mut self) {
        let count = self.executors().count();
        let chosen = self.random.random_range(0..count.max(1));
        let Some(executor) = self.executors().nth(chosen) else { return };
        executor.freeze();
        let (id, process) = (executor.id, executor.process);
        self.audit.frozen.insert(id);
        match self.random.random_bool(0.5) {
            true => self.within(60_000, Step::Thaw(process, false)),
            false => self.at(self.now + LONG_FREEZE, Step::Thaw(process, true)),
        }
    }

    pub fn thaw(&mut self, process: u32, is_overdue: bool) {
        assert!(!is_overdue || self.audit.have_all_ended(), "a frozen executor holds a job up");
        let now = self.now;
        self.executors().filter(|executor| executor.process == process).for_each(|executor| executor.thaw(now));
    }

    fn crash_master(&mut self) {
        self.master.stream.into_iter().for_each(|stream| self.break_stream(stream));
        self.master.staging.clear();
        self.master.is_down = true;
        self.master.life += 1;
        self.within(8000, Step::MasterReturns);
    }

    fn crash_executor(&mut self, executor: &str) {
        self.audit.excuse(executor_id(executor));
        self.end_executor(executor, TaskState::TaskFailed, Source::Agent);
    }

    /// Its executors run on, unheard.
    fn cut_off(&mut self, agent: usize) {
        if std::mem::replace(&mut self.agents[agent].is_cut_off, true) {
            return;
        }
        self.rescind_offers(agent);
        let mut tasks: Vec<_> = self.agents[agent].tasks.values().map(|task| task.id.clone()).collect();
        let mut executors: Vec<_> = self.agents[agent].executors.keys().cloned().collect();
        for (_, task) in self.master.staging.extract_if(.., |_, task| agent_number(&task.agent_id) == agent) {
            tasks.push(task.task_id);
            executors.extend(task.executor.map(|info| info.executor_id.value));
        }
        executors.iter().for_each(|executor| self.audit.excuse(executor_id(executor)));
        tasks.iter().for_each(|task| self.emit_update(status(task, TaskState::TaskUnreachable, Source::Master, None)));
        let failure = event::Failure { agent_id: Some(AgentId { value: agent.to_string() }), ..Default::default() };
        self.emit(Event { failure: Some(failure), ..Event::default() });
        self.within(20_000, Step::AgentReturns(agent));
    }

    pub fn agent_returns(&mut self, agent: usize) {
        self.agents[agent].is_cut_off = false;
        let tasks: Vec<_> =
            self.agents[agent].tasks.values().map(|task| status(&task.id, task.state, Source::Master, None)).collect();
        tasks.into_iter().for_each(|status| self.emit_update(status));
        self.forward_all_updates();
        self.plan_allocation();
    }
}
