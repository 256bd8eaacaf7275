//! Schedules: jobs that the server submits at a time, or again and again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobRequest, State};
use crate::job::JobId;

/// When a schedule submits its jobs. Each such time is a *tick*.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    /// The time of its only tick.
    pub at: Option<String>,
    /// The cron expression for its ticks.
    pub cron: Option<String>,
    /// The zone in which those are read.
    pub timezone: Option<String>,
    /// What a tick does while the last one's jobs are not over.
    pub overlap: Option<Overlap>,
    /// What becomes of ticks that the server has missed.
    pub missed: Option<Missed>,
}

/// What a tick does while the last one's jobs are not over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    /// It submits nothing.
    #[default]
    Skip,
    /// It fires all the same.
    Allow,
}

/// What becomes of ticks that passed while the server was down or asleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    /// The latest of them fires, late.
    #[default]
    Once,
    /// None of them fires.
    Skip,
}

impl JobRequest {
    /// Whether it is for a schedule, and not to be run now.
    pub fn has_timing(&self) -> bool {
        let has_time = self.at.is_some() || self.cron.is_some();
        has_time || self.timezone.is_some() || self.overlap.is_some() || self.missed.is_some()
    }

    /// Fails if it is for a schedule.
    pub fn refuse_timing(&self) -> Result<(), String> {
        let problem = "at, cron, timezone, overlap and missed make a schedule, which only `submit` can do";
        if self.has_timing() { Err(problem.into()) } else { Ok(()) }
    }

    /// Gives it another timing, and gives back the one that it had.
    pub fn replace_timing(&mut self, new: Timing) -> Timing {
        use std::mem::replace;
        Timing {
            at: replace(&mut self.at, new.at),
            cron: replace(&mut self.cron, new.cron),
            timezone: replace(&mut self.timezone, new.timezone),
            overlap: replace(&mut self.overlap, new.overlap),
            missed: replace(&mut self.missed, new.missed),
        }
    }
}

/// A schedule. Its times are in RFC 3339, with the offset of its zone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScheduleView {
    /// Its id, such as `s1`.
    pub id: String,
    /// The name of its job, or of its job file.
    pub name: String,
    /// Whose it is.
    pub owner: String,
    /// When it ticks.
    #[serde(flatten)]
    pub timing: Timing,
    /// Whether it is paused.
    pub paused: bool,
    /// Its next tick. It has none once it is done.
    pub next: Option<String>,
    /// Its latest ticks, newest first. A list of schedules has only the newest.
    pub ticks: Vec<TickView>,
}

/// What came of one tick, or of several that were missed in a row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TickView {
    /// When it was due.
    pub due: String,
    /// What came of it.
    pub outcome: TickOutcome,
    /// Why, unless it fired on time.
    pub reason: Option<String>,
    /// The jobs that it has submitted.
    pub jobs: Vec<JobId>,
    /// How far they have come, unless they have been removed.
    pub state: Option<State>,
}

/// What came of a tick.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TickOutcome {
    /// Its jobs were submitted.
    Fired,
    /// The last tick's jobs were not over.
    Skipped,
    /// The server was down or asleep, or its clock jumped.
    Missed,
    /// Its jobs were refused, as a submission can be.
    Refused,
}

impl std::fmt::Display for TickOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What to change about a schedule.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleChange {
    /// A paused schedule has no ticks. Its jobs that run, finish.
    pub paused: bool,
}

/// What a server gives the process that plans a tick's jobs in their folder. That answers with the planned jobs.
#[derive(Serialize, Deserialize)]
pub struct PlanningOrder {
    /// Where the server is.
    pub url: String,
    /// Its token.
    pub token: String,
    /// The jobs as they were submitted.
    pub jobs: Vec<JobRequest>,
    /// Whether they are only being checked, so that nothing in the folder may change.
    pub is_trial: bool,
}

impl PlanningOrder {
    /// The exit status by which a planner says that the trouble is the server's. It is EX_TEMPFAIL.
    pub const TRY_AGAIN: u8 = 75;
}
