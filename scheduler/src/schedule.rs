//! Decides what becomes of a schedule's ticks, as a pure state machine.
//!
//! All of a schedule's state is in the store. A driver reads a [`Schedule`], asks it to [`advance`](Schedule::advance),
//! and stores the [`Advance`] in one transaction with the jobs, if there are any. The store refuses an advance from
//! any tick but the schedule's next, so no crash or repeat can make a tick fire twice.
//!
//! Unlike the other machines, this one is given the wall clock, which can jump either way.

use std::time::Duration;

use anagrammer_proto::api::{Missed, Overlap, TickOutcome, Timing};
use anagrammer_proto::time::Time;
use anagrammer_spec::calendar::Calendar;

/// A tick that is noticed later than this was missed.
pub const GRACE: Duration = Duration::from_secs(10);
/// A clock that goes back further than this was plainly wrong, and waiting for it to catch up would be too. Any mix-up
/// of time zones is less.
pub const CORRECTION: Duration = Duration::from_secs(2 * 24 * 3600);
/// Missed ticks are counted up to this many, so that a long absence costs no more than a short one.
const MOST_COUNTED: usize = 1000;
const SECOND: Duration = Duration::from_secs(1);

/// A schedule that is neither paused nor done.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Its number.
    pub id: u64,
    /// When it ticks.
    pub timing: Timing,
    /// When it was made.
    pub created: Time,
    /// When it last advanced, or else when it was made.
    pub advanced: Time,
    /// The first tick that has not been dealt with.
    pub next: Time,
    /// Whether any job is open that its last firing has submitted.
    pub is_running: bool,
}

/// What a driver knows of the time.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The wall clock.
    pub now: Time,
    /// For the first look after a start: when the server started. It has missed all ticks before that.
    pub started: Option<Time>,
}

/// One change of a schedule.
#[derive(Clone, Debug)]
pub struct Advance {
    /// Which schedule.
    pub schedule: u64,
    /// What its next tick was.
    pub from: Time,
    /// What that is now. `None` if it is done.
    pub next: Option<Time>,
    /// When this was decided.
    pub at: Time,
    /// What to record, oldest first. Only the last can fire.
    pub ticks: Vec<Tick>,
}

/// What comes of one tick, or of several that were missed in a row.
#[derive(Clone, Debug)]
pub struct Tick {
    /// When the first was due.
    pub due: Time,
    /// What comes of it.
    pub outcome: TickOutcome,
    /// Why, unless it fires on time.
    pub reason: Option<String>,
}

impl Advance {
    /// Whether the schedule's jobs are to be submitted with it.
    pub fn fires(&self) -> bool {
        self.ticks.last().is_some_and(|tick| tick.outcome == TickOutcome::Fired)
    }

    /// The same advance, for when the jobs have been refused.
    pub fn refused(mut self, reason: String) -> Advance {
        if let Some(tick) = self.ticks.last_mut() {
            tick.outcome = TickOutcome::Refused;
            tick.reason = Some(reason);
        }
        self
    }
}

impl Schedule {
    /// Deals with all the ticks that are due. `None` if there is nothing to do.
    pub fn advance(&self, moment: Moment) -> Option<Advance> {
        let now = moment.now;
        let advance = |next, ticks| Advance { schedule: self.id, from: self.next, next, at: now, ticks };
        let calendar = match Calendar::of(&self.timing) {
            Ok(calendar) => calendar,
            Err(problem) => {
                let tick = Tick { due: self.next, outcome: TickOutcome::Refused, reason: Some(problem) };
                return Some(advance(None, vec![tick]));
            }
        };
        if now < self.next {
            // A clock that is before the schedule's own making is the one that is wrong now.
            let is_corrected = self.created <= now && now + CORRECTION < self.advanced;
            return calendar.next_after(now).filter(|_| is_corrected).map(|next| advance(Some(next), Vec::new()));
        }
        let latest = latest_tick(&calendar, self.next, now);
        let mut ticks = Vec::from_iter((self.next < latest).then(|| missed_ticks(&calendar, self.next, latest)));
        ticks.push(self.decide(latest, moment));
        Some(advance(calendar.next_after(now), ticks))
    }

    fn decide(&self, due: Time, moment: Moment) -> Tick {
        let was_missed = due + GRACE < moment.now || moment.started.is_some_and(|started| due < started);
        let (outcome, reason) = if was_missed && self.timing.missed == Some(Missed::Skip) {
            (TickOutcome::Missed, Some("the server was down or asleep"))
        } else if self.is_running && self.timing.overlap != Some(Overlap::Allow) {
            (TickOutcome::Skipped, Some("the last tick's jobs were not over"))
        } else {
            (TickOutcome::Fired, was_missed.then_some("it was missed, and fired late"))
        };
        Tick { due, outcome, reason: reason.map(String::from) }
    }
}

/// The next tick of a schedule that is resumed. A cron expression has had no ticks during the pause.
pub fn next_after_pause(timing: &Timing, next: Time, now: Time) -> Time {
    Calendar::of(timing).ok().and_then(|calendar| calendar.next_after(now)).map_or(next, |coming| coming.max(next))
}

/// The last tick from `first` up to `now`. It searches by halves, as there may be millions.
fn latest_tick(calendar: &Calendar, first: Time, now: Time) -> Time {
    let due_after = |time| calendar.next_after(time).filter(|tick| *tick <= now);
    let mut latest = first;
    let mut none_after = now;
    while let Some(next) = due_after(latest) {
        let middle = next + ((none_after - next) / 2).max(SECOND);
        match due_after(middle) {
            Some(later) => latest = later,
            None => {
                latest = next;
                none_after = middle;
            }
        }
    }
    latest
}

/// One record for the ticks from `first` to just before `end`.
fn missed_ticks(calendar: &Calendar, first: Time, end: Time) -> Tick {
    let ticks = std::iter::successors(Some(first), |tick| calendar.next_after(*tick));
    let count = match ticks.take_while(|tick| *tick < end).take(MOST_COUNTED + 1).count() {
        1 => "1 tick".into(),
        count @ ..=MOST_COUNTED => format!("{count} ticks"),
        _ => format!("over {MOST_COUNTED} ticks"),
    };
    let reason = format!("the server was down or asleep for {count} from this one on");
    Tick { due: first, outcome: TickOutcome::Missed, reason: Some(reason) }
}
