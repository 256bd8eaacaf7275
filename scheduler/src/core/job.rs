//! A job, as a workload hands it to the core.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::resources::Resources;
use compact_str::{CompactString, ToCompactString, format_compact};
use serde::{Deserialize, Serialize};

use super::ResourceRequest;

pub const DEFAULT_QUEUE: &str = "default";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Shown to everyone who can see the cluster, so never the job's arguments.
    pub name: CompactString,
    #[serde(rename = "shape")]
    pub request: ResourceRequest,
    /// Lower runs first.
    pub priority: i32,
    /// How often a member that fails by itself runs again. The cluster's losses have a budget of their own.
    pub retries: u32,
    /// The wait before the first retry. Each further one doubles it.
    pub backoff: Duration,
    /// The first member to succeed ends the job.
    #[serde(default)]
    pub race: bool,
    /// It may start with no members and be given more, and does not end until it is sealed or stopped. Sealing clears
    /// this.
    #[serde(default)]
    pub is_open_ended: bool,
    /// An earlier job. When that one is stopped or ends, this one is cancelled.
    #[serde(default)]
    pub parent: Option<JobId>,
    pub spec: Json,
    /// A part of the spec that many jobs have in common. A store keeps it once, apart from them.
    #[serde(skip)]
    pub environment: Option<Json>,
    pub items: Items,
}

impl Job {
    /// In the default queue, with no constraints and no retries.
    pub fn new(kind: ExecutorKind, name: &str, resources: Resources, spec: Json, items: Items) -> Job {
        let request = ResourceRequest {
            kind,
            resources,
            queue: Arc::from(DEFAULT_QUEUE),
            constraints: BTreeMap::new(),
            image: None,
            is_service: false,
            set_aside: Default::default(),
        };
        Job {
            name: name.into(),
            request,
            priority: 0,
            retries: 0,
            backoff: Duration::ZERO,
            race: false,
            is_open_ended: false,
            parent: None,
            spec,
            environment: None,
            items,
        }
    }
}

/// What tells a job's members apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Items {
    /// A job of one member, which has no item.
    None,
    Range {
        first: i64,
        step: i64,
        count: u32,
        /// Zeros pad each index to this many digits.
        #[serde(default)]
        width: u8,
    },
    /// A store keeps the list apart from the job.
    List(#[serde(skip)] List),
}

impl Items {
    pub fn count(&self) -> u32 {
        match self {
            Items::None => 1,
            Items::Range { count, .. } => *count,
            Items::List(list) => list.len(),
        }
    }

    pub fn get(&self, index: u32) -> Option<CompactString> {
        match self {
            Items::None => None,
            Items::Range { first, step, width, .. } => {
                let number = first + step * i64::from(index);
                let width = usize::from(*width);
                Some(if width == 0 { number.to_compact_string() } else { format_compact!("{number:0width$}") })
            }
            Items::List(list) => list.get(index).map(CompactString::from),
        }
    }
}

/// Many short strings in one allocation.
#[derive(Clone, Debug, Default)]
pub struct List {
    text: String,
    ends: Vec<usize>,
}

impl List {
    /// The number of strings.
    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Whether it has no strings.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The string at `index`, or `None` past the end.
    pub fn get(&self, index: u32) -> Option<&str> {
        let index = index as usize;
        let end = *self.ends.get(index)?;
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        Some(&self.text[start..end])
    }

    /// The strings, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> Extend<S> for List {
    fn extend<I: IntoIterator<Item = S>>(&mut self, items: I) {
        for item in items {
            self.text += item.as_ref();
            self.ends.push(self.text.len());
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for List {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> List {
        let mut list = List::default();
        list.extend(items);
        list
    }
}

impl<S: AsRef<str>> FromIterator<S> for Items {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> Items {
        Items::List(List::from_iter(items))
    }
}
