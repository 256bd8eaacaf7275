//! The scheduler's view of one lease, and how much work it may be sent ahead.

use std::time::Duration;

use anagrammer_proto::job::{JobId, Json};

use super::ExecutorId;
use super::ready_queues::ReadyQueueId;

const AHEAD: Duration = Duration::from_millis(50);
const MAX_HELD: u32 = 4096;
/// Taking back less than this would cost more than waiting for it.
const WORTH_RECALLING: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Accepted, but not heard of from its executor.
    Launching,
    Open,
    /// Takes no more members, but still holds its resources.
    Closed,
}

pub struct Lease {
    pub line: ReadyQueueId,
    pub executor: ExecutorId,
    pub first_job: JobId,
    pub phase: Phase,
    /// Members that it has been sent and has not accounted for.
    pub held: u32,
    pub recalling: bool,
    /// It is to end as soon as it has begun.
    pub unwanted: bool,
    /// It is from an earlier run of the scheduler.
    pub adopted: bool,
    /// The last that it was sent.
    pub spec: Option<Json>,
    pub environment: Option<Json>,
    /// A running mean of the time that one member takes. It says nothing about members of another spec.
    pace: Option<(Json, Duration)>,
}

impl Lease {
    pub fn new(line: ReadyQueueId, executor: ExecutorId, first_job: JobId) -> Lease {
        Lease {
            line,
            executor,
            first_job,
            phase: Phase::Launching,
            held: 0,
            recalling: false,
            unwanted: false,
            adopted: false,
            spec: None,
            environment: None,
            pace: None,
        }
    }

    pub fn measure(&mut self, spec: &Json, took: Duration) {
        match &mut self.pace {
            Some((known, mean)) if known == spec => *mean = (*mean * 7 + took) / 8,
            Some(_) => self.pace = None,
            None if self.held == 0 => self.pace = Some((spec.clone(), took)),
            None => {}
        }
    }

    /// Until it is measured again, the lease gets one member at a time.
    pub fn forget_pace(&mut self) {
        self.pace = None;
    }

    pub fn knows_pace_of(&self, spec: &Json) -> bool {
        self.pace.as_ref().is_some_and(|(known, _)| known == spec)
    }

    /// How many members it may hold at its present pace, the running one included.
    pub fn window(&self) -> u32 {
        let ahead = self.pace.as_ref().map_or(0, |(_, mean)| AHEAD.as_nanos() / mean.as_nanos().max(1));
        1 + ahead.min(u128::from(MAX_HELD - 1)) as u32
    }

    pub fn is_low(&self) -> bool {
        self.held > 0 && self.held <= self.window() * 3 / 4 && !self.recalling
    }

    pub fn is_deep(&self) -> bool {
        let ahead = self.pace.as_ref().map(|(_, mean)| *mean * self.held.saturating_sub(1));
        ahead.is_some_and(|ahead| ahead >= WORTH_RECALLING) && !self.recalling
    }
}
