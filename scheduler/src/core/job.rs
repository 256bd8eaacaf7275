//! A job, as a workload hands it to the core.

use anagrammer_proto::job::{ExecutorKind, Json};
use anagrammer_proto::resources::Resources;

#[derive(Clone, Debug)]
pub struct Job {
    pub kind: ExecutorKind,
    /// Shown to everyone who can see the cluster, so never the job's arguments.
    pub name: String,
    /// What each member needs.
    pub resources: Resources,
    /// Lower runs first.
    pub priority: i32,
    pub spec: Json,
    pub items: Items,
}

/// What tells a job's members apart.
#[derive(Clone, Debug)]
pub enum Items {
    List(Vec<String>),
    Range { first: i64, step: i64, count: u32 },
}

impl Items {
    pub fn count(&self) -> u32 {
        match self {
            Items::List(items) => items.len() as u32,
            Items::Range { count, .. } => *count,
        }
    }

    pub fn get(&self, index: u32) -> String {
        match self {
            Items::List(items) => items[index as usize].clone(),
            Items::Range { first, step, .. } => (first + step * i64::from(index)).to_string(),
        }
    }
}
