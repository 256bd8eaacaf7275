//! The large faults. Lost messages and crashes in mid-step are drawn where they happen.

use anagrammer_proto::mesos::scheduler::{Event, event};
use anagrammer_proto::mesos::task_status::Source;
use anagrammer_proto::mesos::{AgentId, TaskState};
use rand::RngExt;

use crate::master::{agent_number, status};
use crate::world::{Step, World};

impl World {
    pub fn strike(&mut self) {
        self.audit.totals.faults += 1;
        let agent = self.random.random_range(0..self.agents.len());
        match self.random.random_range(0..7) {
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

    fn crash_master(&mut self) {
        self.master.stream.into_iter().for_each(|stream| self.break_stream(stream));
        self.master.staging.clear();
        (self.master.is_down, self.master.life) = (true, self.master.life + 1);
        self.within(8000, Step::MasterReturns);
    }

    fn crash_executor(&mut self, executor: &str) {
        self.audit.excuse(executor);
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
        executors.iter().for_each(|executor| self.audit.excuse(executor));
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
