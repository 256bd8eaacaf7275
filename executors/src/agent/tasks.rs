//! An executor's tasks and status updates, kept until the agent has acknowledged them.

use std::collections::BTreeMap;

use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::mesos::executor::call::{Subscribe, Update};
use anagrammer_proto::mesos::executor::event::Acknowledged;
use anagrammer_proto::mesos::{TaskId, TaskInfo, TaskState, TaskStatus, task_status};
use anagrammer_proto::time::Time;

use super::gpu_claim::GpuClaim;

struct OpenTask {
    id: TaskId,
    /// The state in which it will end.
    ending: TaskState,
    /// Freed before Mesos hears of the end, and so before it can offer them again.
    _gpus: GpuClaim,
}

#[derive(Default)]
pub struct Tasks {
    open: BTreeMap<LeaseId, OpenTask>,
    unacknowledged: Subscribe,
}

impl Tasks {
    pub fn start(&mut self, lease: LeaseId, task: TaskInfo, gpus: GpuClaim, now: Time) -> Update {
        let id = task.task_id.clone();
        self.open.insert(lease, OpenTask { id: id.clone(), ending: TaskState::TaskFinished, _gpus: gpus });
        self.unacknowledged.unacknowledged_tasks.push(task);
        self.update(id, TaskState::TaskRunning, now)
    }

    pub fn mark_killed(&mut self, lease: LeaseId) {
        self.open.entry(lease).and_modify(|task| task.ending = TaskState::TaskKilled);
    }

    pub fn end(&mut self, lease: LeaseId, now: Time) -> Option<Update> {
        let OpenTask { id, ending, .. } = self.open.remove(&lease)?;
        Some(self.update(id, ending, now))
    }

    pub fn update(&mut self, task_id: TaskId, state: TaskState, now: Time) -> Update {
        let status = TaskStatus {
            task_id,
            state: state.into(),
            source: Some(task_status::Source::Executor.into()),
            timestamp: Some(now.as_secs_f64()),
            uuid: Some(uuid::Uuid::new_v4().into()),
            ..TaskStatus::default()
        };
        self.unacknowledged.unacknowledged_updates.push(Update { status: status.clone() });
        Update { status }
    }

    pub fn acknowledge(&mut self, acknowledged: &Acknowledged) {
        self.unacknowledged.unacknowledged_tasks.retain(|task| task.task_id != acknowledged.task_id);
        self.unacknowledged.unacknowledged_updates.retain(|update| update.status.uuid() != acknowledged.uuid);
    }

    pub fn open(&self) -> Vec<LeaseId> {
        self.open.keys().copied().collect()
    }

    /// What a restarted agent must be told, or it would drop tasks that are running.
    pub fn unacknowledged(&self) -> Subscribe {
        self.unacknowledged.clone()
    }
}
