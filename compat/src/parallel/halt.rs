//! `--halt`, and the exit status of a run.

use anagrammer_proto::api::{AttemptOutcome, AttemptView};

/// The exit status for anything but failed commands.
pub const OTHER_ERROR: u8 = 255;
/// The exit status when more than 100 commands have failed.
const MANY_FAILED: u64 = 101;

/// When to start no more commands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Halt {
    #[default]
    Never,
    After {
        /// Whether the commands that run are stopped, and not waited for.
        is_now: bool,
        counted: Counted,
        limit: Limit,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Counted {
    Failures,
    Successes,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    Count(u64),
    Percent(f64),
}

impl Halt {
    pub fn parse(text: &str) -> Result<Halt, &'static str> {
        let spelt_out = match text {
            "0" | "never" => return Ok(Halt::Never),
            "1" => "soon,fail=1".into(),
            "2" => "now,fail=1".into(),
            "-1" => "soon,success=1".into(),
            "-2" => "now,success=1".into(),
            _ if text.ends_with('%') && !text.contains(',') => format!("soon,fail={text}"),
            _ => text.into(),
        };
        Halt::parse_in_full(&spelt_out).ok_or("it must be never, or like now,fail=1 or soon,success=3 or soon,done=10%")
    }

    fn parse_in_full(text: &str) -> Option<Halt> {
        let (when, why) = text.split_once(',')?;
        let (counted, limit) = why.split_once(['=', ','])?;
        let is_now = match when {
            "now" => true,
            "soon" => false,
            _ => return None,
        };
        let counted = match counted {
            "fail" => Counted::Failures,
            "success" => Counted::Successes,
            "done" => Counted::Both,
            _ => return None,
        };
        let limit = match limit.strip_suffix('%') {
            Some(percent) => {
                Limit::Percent(percent.parse().ok().filter(|percent| *percent > 0.0 && *percent <= 100.0)?)
            }
            None => Limit::Count(limit.parse().ok().filter(|count| *count > 0)?),
        };
        Some(Halt::After { is_now, counted, limit })
    }

    /// Whether the commands must all be counted before the first starts.
    pub fn needs_total(self) -> bool {
        matches!(self, Halt::After { limit: Limit::Percent(_), .. })
    }
}

/// Counts the commands that have ended, and gives the exit status that GNU parallel would.
pub struct Tally {
    halt: Halt,
    /// How many commands there are, if [`Halt::needs_total`].
    total: u64,
    failed: u64,
    /// Kept only with `--halt`, since commands may be reported in another order than they ended in.
    endings: Vec<Ending>,
}

struct Ending {
    /// In RFC 3339, which sorts as the times do.
    at: String,
    status: u8,
}

impl Tally {
    pub(super) fn new(halt: Halt, total: u64) -> Tally {
        Tally { halt, total, failed: 0, endings: Vec::new() }
    }

    /// `--halt`, as a job takes it.
    pub(super) fn halt_of_job(&self) -> Option<String> {
        let Halt::After { is_now, counted, limit } = self.halt else { return None };
        let when = if is_now { "now" } else { "soon" };
        let counted = match counted {
            Counted::Failures => "fail",
            Counted::Successes => "success",
            Counted::Both => "done",
        };
        Some(format!("{when},{counted}={}", self.count_of(limit)))
    }

    fn count_of(&self, limit: Limit) -> u64 {
        (self.share_of(limit).ceil() as u64).max(1)
    }

    /// How many commands the limit stands for, before it is rounded.
    fn share_of(&self, limit: Limit) -> f64 {
        match limit {
            Limit::Count(count) => count as f64,
            Limit::Percent(percent) => self.total as f64 * percent / 100.0,
        }
    }

    /// Takes note of a command that has run to its end.
    pub fn add(&mut self, attempt: &AttemptView) {
        let status = status_of(attempt);
        self.failed += u64::from(status != 0);
        if self.may_halt() {
            self.endings.push(Ending { at: attempt.ended.clone(), status });
        }
    }

    /// Whether there is a `--halt`.
    pub fn may_halt(&self) -> bool {
        self.halt != Halt::Never
    }

    /// How many commands have failed.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// The exit status, if the limit of `--halt` has been reached.
    pub fn status_of_halt(&mut self) -> Option<u8> {
        let Halt::After { counted, limit, .. } = self.halt else { return None };
        let count = self.count_of(limit);
        self.endings.sort_by(|one, other| one.at.cmp(&other.at));
        let is_counted = |ending: &Ending| match counted {
            Counted::Failures => ending.status != 0,
            Counted::Successes => ending.status == 0,
            Counted::Both => true,
        };
        let mut counted_endings = self.endings.iter().enumerate().filter(|(_, ending)| is_counted(ending));
        let (at, last) = counted_endings.nth(count as usize - 1)?;
        Some(match counted {
            Counted::Successes => 0,
            _ if self.share_of(limit) == 1.0 => last.status,
            _ => self.status_for(self.endings[..=at].iter().filter(|ending| ending.status != 0).count() as u64),
        })
    }

    /// The exit status of a run that has not halted.
    pub fn status(&self) -> u8 {
        self.status_for(self.failed)
    }

    /// How many have failed, or what percentage of all.
    fn status_for(&self, failed: u64) -> u8 {
        let number = if self.halt.needs_total() { (100 * failed).div_ceil(self.total.max(1)) } else { failed };
        number.min(MANY_FAILED) as u8
    }
}

/// As a shell would give it, but for a command that has timed out or has not run.
fn status_of(attempt: &AttemptView) -> u8 {
    let status = attempt.exit_code.or(attempt.signal.map(|signal| 128 + signal));
    status.filter(|_| has_ended_by_itself(attempt)).and_then(|status| status.try_into().ok()).unwrap_or(OTHER_ERROR)
}

/// Whether the exit code or the signal says all there is to say. If not, there was a timeout, a lost host or the like.
pub fn has_ended_by_itself(attempt: &AttemptView) -> bool {
    attempt.error.is_none() && matches!(attempt.outcome, AttemptOutcome::Succeeded | AttemptOutcome::Failed)
}
