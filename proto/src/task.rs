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
    };
    format!("{:05}-{suffix}", lease.0)
}

pub fn lease_of(task_id: &str) -> Option<LeaseId> {
    task_id.split_once('-')?.0.parse().ok().map(LeaseId)
}

/// A task that lacks only its name and where it runs. Its data is the bare word; a label has the rest.
pub fn pack(mut grant: Grant) -> TaskInfo {
    let word = std::mem::take(&mut grant.item);
    let label = Label { key: GRANT_LABEL.into(), value: serde_json::to_string(&grant).ok() };
    TaskInfo {
        task_id: crate::mesos::TaskId { value: task_id(grant.lease, grant.kind) },
        data: Some(word.into_bytes()),
        labels: Some(Labels { labels: vec![label] }),
        ..TaskInfo::default()
    }
}

pub fn unpack(task: &TaskInfo) -> Option<Grant> {
    let label = task.labels.as_ref()?.labels.iter().find(|label| label.key == GRANT_LABEL)?;
    let item = String::from_utf8(task.data().to_vec()).ok()?;
    Some(Grant { item, ..serde_json::from_str(label.value()).ok()? })
}
