//! Follows tasks through status updates, failures and reconciliation.

use std::time::Duration;

use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::mesos::scheduler::{Call, call, event};
use anagrammer_proto::mesos::task_status::{Reason, Source};
use anagrammer_proto::mesos::{AgentId, TaskId, TaskInfo, TaskState, TaskStatus};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::task::{lease_of, task_id};
use anagrammer_proto::time::{Time, earliest};

use super::{Executor, Session, core_agent};
use crate::core::{self, Ending, ExecutorId, Survivor};
use crate::mesos::launch::{EXECUTOR_SHARE, Program, executor_info, failed_check, parse_executor_id};

/// How long a task may go without news before we first ask. Each unanswered round doubles it.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Updates that the master makes itself are never repeated, so all tasks are checked now and then.
const FULL_CHECK: Duration = Duration::from_secs(300);

/// A task that we believe to be live.
pub struct Task {
    id: TaskId,
    agent: AgentId,
    executor: ExecutorId,
    shortfall: Resources,
    /// Set while the master has yet to confirm the task.
    timer: Option<ReconcileTimer>,
}

#[derive(Clone, Copy)]
struct ReconcileTimer {
    /// When to ask the master about the task.
    due: Time,
    /// How long the wait until then is.
    wait: Duration,
}

/// When the master is next asked about tasks.
#[derive(Default)]
pub struct Reconciliation {
    next_due: Option<Time>,
    next_full_check: Option<Time>,
}

impl Reconciliation {
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.next_due, self.next_full_check])
    }
}

impl Session {
    pub(super) fn track(
        &mut self,
        lease: LeaseId,
        task: &TaskInfo,
        executor: ExecutorId,
        shortfall: Resources,
        now: Time,
    ) {
        let timer = Some(ReconcileTimer { due: now + FIRST_WAIT, wait: FIRST_WAIT });
        self.tasks
            .insert(lease, Task { id: task.task_id.clone(), agent: task.agent_id.clone(), executor, shortfall, timer });
        self.executors.entry(executor).and_modify(|executor| executor.tasks += 1);
        self.agents.entry(task.agent_id.value.clone()).and_modify(|agent| agent.shortfall += shortfall);
        self.reconciliation.next_due.get_or_insert(now + FIRST_WAIT);
        self.reconciliation.next_full_check.get_or_insert(now + FULL_CHECK);
    }

    /// Follows an earlier run's executor and its tasks. Nothing new is launched on it, so its id is all that matters.
    pub fn adopt(&mut self, survivor: &Survivor, now: Time) {
        let agent = AgentId { value: survivor.agent.name.to_string() };
        let info = executor_info(survivor.id, survivor.kind, &Program::default(), None, "", Vec::new());
        self.executors.insert(
            survivor.id,
            Executor { agent: agent.clone(), info, share: EXECUTOR_SHARE, tasks: 0, exited: false },
        );
        for lease in &survivor.leases {
            let task = TaskInfo {
                task_id: TaskId { value: task_id(lease.id, survivor.kind) },
                agent_id: agent.clone(),
                ..TaskInfo::default()
            };
            self.track(lease.id, &task, survivor.id, Resources::NONE, now);
        }
    }

    pub(super) fn forget_tasks(&mut self) {
        self.tasks.clear();
        self.agents.values_mut().for_each(|agent| agent.shortfall = Resources::NONE);
        for executor in std::mem::take(&mut self.executors).into_keys() {
            self.emit(core::Event::ExecutorLost { executor, cause: "the framework was torn down".into() });
        }
    }

    pub(super) fn on_update(&mut self, status: TaskStatus) {
        let lease = lease_of(&status.task_id.value).filter(|lease| self.tasks.contains_key(lease));
        let is_wanted = lease.is_some_and(|lease| self.executors.contains_key(&self.tasks[&lease].executor));
        match (lease, self.ending(&status)) {
            // Only the real update, which is still to come, says who killed it.
            (Some(_), _) if status.state() == TaskState::TaskKilled && status.uuid.is_none() => {}
            (Some(lease), Some(ending)) => self.end_task(lease, ending),
            (Some(lease), None) if is_wanted => _ = self.tasks.entry(lease).and_modify(|task| task.timer = None),
            // Its members have gone elsewhere, as when an unreachable agent returns.
            (_, None) => self.kill_stray(&status),
            (None, Some(_)) => {}
        }
        if let TaskStatus { uuid: Some(uuid), agent_id: Some(agent_id), task_id, .. } = status {
            self.next_token += 1;
            self.unsynced.insert(self.next_token, call::Acknowledge { agent_id, task_id, uuid });
            self.emit(core::Event::Sync { source: core::Source::Mesos, token: self.next_token });
        }
    }

    fn kill_stray(&mut self, status: &TaskStatus) {
        let kill = call::Kill { task_id: status.task_id.clone(), agent_id: status.agent_id.clone() };
        self.call(Call { kill: Some(kill), ..self.new_call(call::Type::Kill) });
        // A KILL only asks the executor, which may be frozen, and our first SHUTDOWN may have been lost.
        if let (Some(executor_id), Some(agent_id)) = (status.executor_id.clone(), status.agent_id.clone())
            && parse_executor_id(&executor_id).is_none_or(|id| !self.executors.contains_key(&id))
        {
            self.shut_down(call::Shutdown { executor_id, agent_id });
        }
    }

    /// `None` while the task is live.
    fn ending(&self, status: &TaskStatus) -> Option<Ending> {
        // The accessors would read an absent or unknown value as 0, which has a meaning of its own.
        let because = |reason: Reason| status.reason == Some(reason.into());
        let by_executor = status.source == Some(Source::Executor.into());
        match status.state() {
            TaskState::TaskStaging | TaskState::TaskStarting | TaskState::TaskRunning | TaskState::TaskKilling => None,
            TaskState::TaskFinished => Some(Ending::Released),
            TaskState::TaskKilled if by_executor => Some(Ending::Released),
            _ if because(Reason::InvalidOffers) => Some(Ending::Withdrawn),
            // Some forty lines of statistics follow the first.
            _ if because(Reason::ContainerLimitationMemory) => {
                Some(Ending::OutOfMemory(status.message().lines().next().unwrap_or("Memory limit exceeded").into()))
            }
            _ if status.message().contains("chown") || status.message().contains("No such user") => {
                Some(Ending::Failed(format!(
                    "an agent cannot run tasks as the user \"{}\"; \
                     pass --user with one that every agent has (Mesos says: {})",
                    self.framework.user,
                    status.message()
                )))
            }
            // It may never have arrived, which says nothing about the executor's other tasks.
            state @ (TaskState::TaskGone | TaskState::TaskDropped | TaskState::TaskError)
                if state != TaskState::TaskGone || because(Reason::Reconciliation) =>
            {
                Some(Ending::Missing(format!("{}: {}", state.as_str_name(), status.message())))
            }
            state => Some(Ending::Failed(format!("{}: {}", state.as_str_name(), status.message()))),
        }
    }

    fn end_task(&mut self, lease: LeaseId, ending: Ending) {
        let Some(task) = self.tasks.remove(&lease) else { return };
        self.agents.entry(task.agent.value).and_modify(|agent| agent.shortfall -= task.shortfall);
        self.executors.entry(task.executor).and_modify(|executor| executor.tasks -= 1);
        self.emit(core::Event::LeaseEnded(lease, ending));
        self.report_if_gone(task.executor);
    }

    pub(super) fn on_failure(&mut self, failure: event::Failure) {
        if let Some(cause) = failure.status.and_then(failed_check) {
            let host = failure.agent_id.as_ref().and_then(|agent| self.agents.get(&agent.value)?.host.as_ref());
            tracing::warn!(host, cause, "an executor's binary was not run");
        }
        let gone: Vec<_> = match (&failure.executor_id, &failure.agent_id) {
            (Some(executor), _) => parse_executor_id(executor).into_iter().collect(),
            (None, Some(agent)) => {
                self.emit(core::Event::AgentLost(core_agent(agent)));
                let host = self.agents.remove(&agent.value).and_then(|agent| agent.host);
                tracing::info!(host, agent = agent.value, cause = "the master has removed it", "host lost");
                self.executors.iter().filter(|(_, executor)| executor.agent == *agent).map(|(id, _)| *id).collect()
            }
            (None, None) => Vec::new(),
        };
        for id in gone {
            self.executors.entry(id).and_modify(|executor| executor.exited = true);
            self.emit(core::Event::ExecutorLeaving(id));
            self.report_if_gone(id);
        }
    }

    /// Waits for its tasks' own updates, which say why.
    fn report_if_gone(&mut self, id: ExecutorId) {
        if self.executors.get(&id).is_some_and(|executor| executor.exited && executor.tasks == 0) {
            self.emit(core::Event::ExecutorLost { executor: id, cause: "its executor exited".into() });
        }
    }

    /// A SHUTDOWN can be lost. So its tasks are asked about, and killed, until they have ended.
    pub(super) fn reconcile_tasks_of(&mut self, executor: ExecutorId, now: Time) {
        if self.executors.get(&executor).is_some_and(|executor| executor.tasks > 0) {
            self.tasks
                .values_mut()
                .filter(|task| task.executor == executor)
                .for_each(|task| task.timer = Some(ReconcileTimer { due: now + FIRST_WAIT, wait: FIRST_WAIT }));
            self.reconciliation.next_due.get_or_insert(now + FIRST_WAIT);
        }
    }

    /// Asks about every task that we believe in, and for a list of any that we do not.
    pub(super) fn reconcile_all_tasks(&mut self, now: Time) {
        self.tasks.values_mut().for_each(|task| task.timer = Some(ReconcileTimer { due: now, wait: FIRST_WAIT / 2 }));
        self.reconciliation = Reconciliation { next_due: Some(now), next_full_check: Some(now + FULL_CHECK) };
        self.ask_about(Vec::new());
    }

    pub(super) fn reconcile(&mut self, now: Time) {
        if self.reconciliation.next_full_check.is_some_and(|at| at <= now) {
            self.reconcile_all_tasks(now);
        }
        if self.reconciliation.next_due.is_none_or(|at| at > now) {
            return;
        }
        let mut due = Vec::new();
        for task in self.tasks.values_mut() {
            if let Some(timer) = task.timer.filter(|timer| timer.due <= now) {
                let wait = (timer.wait * 2).min(LONGEST_WAIT);
                task.timer = Some(ReconcileTimer { due: now + wait, wait });
                due.push(call::reconcile::Task { task_id: task.id.clone(), agent_id: Some(task.agent.clone()) });
            }
        }
        self.reconciliation.next_due =
            self.tasks.values().any(|task| task.timer.is_some()).then(|| now + FIRST_WAIT / 2);
        if !due.is_empty() {
            self.ask_about(due);
        }
    }

    fn ask_about(&mut self, tasks: Vec<call::reconcile::Task>) {
        self.call(Call { reconcile: Some(call::Reconcile { tasks }), ..self.new_call(call::Type::Reconcile) });
    }
}
