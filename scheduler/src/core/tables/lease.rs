//! The scheduler's view of one lease, and how much work it may be sent ahead.

use std::collections::BTreeMap;

use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::time::Time;

use super::ReadyQueueId;
use crate::core::{AgentId, ExecutorId};

/// How much work a lease is sent beyond its running member, in nanoseconds.
const AHEAD: u64 = 50_000_000;
/// Taking back less than this many nanoseconds of work would cost more than waiting for it.
const WORTH_RECALLING: u64 = 10_000_000;
const MAX_ASSIGNED: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Accepted, but not heard of from its executor.
    Launching,
    Open,
    /// Takes no more members, but still holds its resources.
    Closed,
}

/// How an open lease stands for work. One that is not open is none of these.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Load {
    pub is_idle: bool,
    /// It is busy, with room for more ahead.
    pub is_low: bool,
    /// It has so much ahead that an idle lease should have some of it.
    pub is_deep: bool,
}

pub struct Lease {
    ready_queue: ReadyQueueId,
    executor: ExecutorId,
    agent: AgentId,
    /// The job that it was opened for, or `None` if it is from an earlier run of the scheduler.
    pub first_job: Option<JobId>,
    /// The gpus that its members may use.
    pub gpus: Vec<String>,
    pub phase: Phase,
    /// How many members it has been sent and has not accounted for.
    pub assigned: u32,
    /// About when the first of those began.
    pub running_since: Time,
    /// It has been asked to return members, and has not answered yet.
    pub is_recalling: bool,
    /// It is to end as soon as it has begun.
    pub is_unwanted: bool,
    /// The last that it was sent. Every member that it has is of this spec.
    spec: Option<Json>,
    environment: Option<Json>,
    /// A running mean of the nanoseconds that one member of that spec takes.
    pace: Option<u64>,
}

impl Lease {
    /// With no first job the lease is an adopted one, which is closed from the start.
    pub fn new(
        ready_queue: ReadyQueueId,
        executor: ExecutorId,
        agent: AgentId,
        first_job: Option<JobId>,
        gpus: Vec<String>,
    ) -> Lease {
        Lease {
            ready_queue,
            executor,
            agent,
            first_job,
            gpus,
            phase: if first_job.is_some() { Phase::Launching } else { Phase::Closed },
            assigned: 0,
            running_since: Time::default(),
            is_recalling: false,
            is_unwanted: false,
            spec: None,
            environment: None,
            pace: None,
        }
    }

    pub fn ready_queue(&self) -> ReadyQueueId {
        self.ready_queue
    }

    /// Its pace is forgotten, as the new ready queue's jobs may allow nothing to be sent ahead.
    pub(super) fn hand_over(&mut self, to: ReadyQueueId) {
        self.ready_queue = to;
        self.forget_pace();
    }

    /// Whether it has been told to end, or will be.
    pub fn is_ending(&self) -> bool {
        self.phase == Phase::Closed || self.is_unwanted
    }

    pub fn executor(&self) -> ExecutorId {
        self.executor
    }

    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    pub fn is_adopted(&self) -> bool {
        self.first_job.is_none()
    }

    /// Reads fields from all over the row, to bring it into the cache.
    pub fn prefetch(&self) {
        std::hint::black_box((self.pace, self.spec.is_some(), self.agent.source, self.executor, self.phase));
    }

    /// Notes the spec of its next members. Gives it back if it has to be sent, as it differs from the last.
    pub fn switch_spec(&mut self, spec: &Json) -> Option<Json> {
        if self.spec.as_ref() == Some(spec) {
            return None;
        }
        self.pace = None;
        self.spec = Some(spec.clone());
        Some(spec.clone())
    }

    /// The same for their environment. Having none is sent as an empty one.
    pub fn switch_environment(&mut self, environment: Option<&Json>) -> Option<Json> {
        if self.environment.as_ref() == environment {
            return None;
        }
        self.environment = environment.cloned();
        Some(environment.cloned().unwrap_or_else(|| Json::of(&BTreeMap::<String, String>::new())))
    }

    /// Notes how long a member took that it no longer has.
    pub fn measure(&mut self, micros: u64) {
        let nanos = micros.saturating_mul(1000);
        self.pace = match self.pace {
            Some(mean) => Some(mean.saturating_mul(7).saturating_add(nanos) / 8),
            None if self.assigned == 0 => Some(nanos),
            None => None,
        };
    }

    /// Until it is measured again, the lease gets one member at a time.
    pub fn forget_pace(&mut self) {
        self.pace = None;
    }

    pub fn knows_pace_of(&self, spec: &Json) -> bool {
        self.pace.is_some() && self.spec.as_ref() == Some(spec)
    }

    /// How many members it may have at its present pace, the running one included.
    pub fn window(&self) -> u32 {
        let ahead = self.pace.map_or(0, |mean| AHEAD / mean.max(1));
        1 + ahead.min(u64::from(MAX_ASSIGNED - 1)) as u32
    }

    pub fn load(&self) -> Load {
        if self.phase != Phase::Open {
            return Load::default();
        }
        if self.assigned == 0 || self.is_recalling {
            return Load { is_idle: self.assigned == 0, ..Load::default() };
        }
        let nanos_ahead = self.pace.unwrap_or(0).saturating_mul(u64::from(self.assigned - 1));
        Load { is_idle: false, is_low: self.assigned <= self.window() * 3 / 4, is_deep: nanos_ahead >= WORTH_RECALLING }
    }
}
