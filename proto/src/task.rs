//! How a lease travels as a Mesos task.

use crate::job::ExecutorKind;
use crate::lease::{Grant, LeaseId};
use crate::mesos::{Label, Labels, TaskInfo};

const GRANT_LABEL: &str = "anagrammer.grant";

/// The lease's number, in five digits or more, and a suffix for its kind: `00007-fndr`.
pub fn task_id(lease: LeaseId, kind: ExecutorKind) -> String {
    let suffix = match kind {
        ExecutorKind::Finder => "fndr",
        ExecutorKind::Definer => "rndr",
        ExecutorKind::Generic => "gnrc",
    };
    format!("{:05}-{suffix}", lease.0)
}

/// The lease that a [`task_id`] stands for.
pub fn lease_of(task_id: &str) -> Option<LeaseId> {
    task_id.split_once('-')?.0.parse().ok().map(LeaseId)
}

/// A task that lacks only its name and where it runs.
///
/// A word task's data is the bare word, and a label has the rest. Labels are public, so a grant with a token or a
/// command is all in the data, which Mesos neither keeps nor shows.
pub fn pack(mut grant: Grant) -> TaskInfo {
    let task_id = crate::mesos::TaskId { value: task_id(grant.lease, grant.kind) };
    if grant.kind == ExecutorKind::Generic || grant.contact.is_some() {
        return TaskInfo { task_id, data: serde_json::to_vec(&grant).ok(), ..TaskInfo::default() };
    }
    let word = std::mem::take(&mut grant.item);
    let label = Label { key: GRANT_LABEL.into(), value: serde_json::to_string(&grant).ok() };
    TaskInfo {
        task_id,
        data: Some(word.into_bytes()),
        labels: Some(Labels { labels: vec![label] }),
        ..TaskInfo::default()
    }
}

/// The grant that [`pack`] put into a task.
pub fn unpack(task: &TaskInfo) -> Option<Grant> {
    match task.labels.iter().flat_map(|all| &all.labels).find(|label| label.key == GRANT_LABEL) {
        Some(label) => Some(Grant {
            item: String::from_utf8(task.data().to_vec()).ok()?,
            ..serde_json::from_str(label.value()).ok()?
        }),
        None => serde_json::from_slice(task.data()).ok(),
    }
}
