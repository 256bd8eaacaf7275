//! Schedules and the real store under crashes, pauses and a wall clock that jumps, from a seed.
//!
//! They meet the rest of the scheduler only as a client does, so they have a world of their own, in which days pass.

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::api::{Missed, Overlap, State, TickOutcome, Timing};
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::Record;
use anagrammer_scheduler::schedule::{Advance, CORRECTION, GRACE, Moment};
use anagrammer_scheduler::store::{NewJob, NewSchedule, Store};
use anagrammer_spec::calendar::Calendar;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::audit::Totals;
use crate::new_job::new_job;
use crate::users::random_job;

/// The evenings before the clocks change in Paris in 2027.
const STARTS: [u64; 2] = [1_806_188_400, 1_824_933_600];
const CRONS: [&str; 4] = ["*/20 * * * *", "30 2 * * *", "0 1-4 * * *", "*/7 */30 * * * *"];
const HOUR: u64 = 3600;

struct World {
    random: StdRng,
    store: Store,
    now: Time,
    /// The latest that the clock has shown.
    high_water: Time,
    started: Option<Time>,
    timing: Timing,
    calendar: Calendar,
    is_paused: bool,
    /// Decided, and on its way to the store. A slow one may be overtaken by its own repeat.
    in_flight: Vec<Advance>,
    open_jobs: Vec<JobId>,
    /// The audit's own idea of the first tick that is not accounted for.
    next: Option<Time>,
    fired: BTreeSet<Time>,
    totals: Totals,
}

impl World {
    fn new(seed: u64) -> World {
        let mut random = StdRng::seed_from_u64(seed);
        let now = Time(STARTS[random.random_range(0..2)] * 1_000_000);
        let cron = CRONS.get(random.random_range(0..=CRONS.len())).map(|cron| cron.to_string());
        let timing = Timing {
            at: cron.is_none().then(|| "02:30".into()),
            cron,
            timezone: Some("Europe/Paris".into()),
            overlap: random.random_bool(0.3).then_some(Overlap::Allow),
            missed: random.random_bool(0.3).then_some(Missed::Skip),
        };
        let calendar = Calendar::of(&timing).unwrap();
        let first = calendar.first(&timing, now).unwrap();
        let mut store = Store::in_memory().unwrap();
        store
            .add_schedules(&[NewSchedule { timing: timing.clone(), created: now, first, ..Default::default() }])
            .unwrap();
        World {
            random,
            store,
            now,
            high_water: now,
            started: None,
            timing,
            calendar,
            is_paused: false,
            in_flight: Vec::new(),
            open_jobs: Vec::new(),
            next: Some(first),
            fired: BTreeSet::new(),
            totals: Totals::default(),
        }
    }

    fn step(&mut self) {
        let span = Duration::from_secs(self.random.random_range(1..3 * HOUR));
        match self.random.random_range(0..20) {
            0 => {
                self.in_flight.clear();
                self.now = self.now + span;
                self.started = Some(self.now);
            }
            1 => self.now = self.now + span,
            2 if self.high_water - self.now < CORRECTION / 2 => {
                self.now = Time(self.now.0 - span.as_micros() as u64);
                self.totals.count("clocks set back", 1);
            }
            3 => self.pause_or_resume(),
            4..8 => {
                let ended = self.open_jobs.drain(..).map(|job| Record::Ended(job, State::Succeeded));
                self.store.record(&Vec::from_iter(ended)).unwrap();
            }
            8..14 if !self.in_flight.is_empty() => {
                let advance = self.in_flight.swap_remove(self.random.random_range(0..self.in_flight.len()));
                self.commit(advance);
            }
            _ => {
                if let Some(next) = self.next.filter(|_| self.random.random_bool(0.7)) {
                    self.now = self.now.max(next);
                }
                self.look();
            }
        }
        self.high_water = self.high_water.max(self.now);
    }

    fn pause_or_resume(&mut self) {
        let Some(next) = self.next else { return };
        self.is_paused ^= true;
        self.store.pause_schedule(1, self.is_paused, self.now).unwrap();
        if !self.is_paused {
            self.next = self.calendar.next_after(self.now).max(Some(next));
        }
    }

    fn look(&mut self) {
        let moment = Moment { now: self.now, started: self.started.take() };
        let advance = self.store.due_schedules(self.now).unwrap().pop().and_then(|due| due.advance(moment));
        let is_due = !self.is_paused && self.next.is_some_and(|next| next <= self.now);
        assert_eq!(advance.is_some(), is_due);
        let Some(advance) = advance else { return };

        let all = std::iter::successors(self.next, |tick| self.calendar.next_after(*tick));
        let due = Vec::from_iter(all.take_while(|tick| *tick <= self.now));
        let latest = due[due.len() - 1];
        let is_late = latest + GRACE < self.now || Some(latest) < moment.started;
        let outcome = if is_late && self.timing.missed.is_some() {
            TickOutcome::Missed
        } else if !self.open_jobs.is_empty() && self.timing.overlap.is_none() {
            TickOutcome::Skipped
        } else {
            TickOutcome::Fired
        };
        let earlier = (due.len() > 1).then_some((due[0], TickOutcome::Missed));
        let recorded = Vec::from_iter(advance.ticks.iter().map(|tick| (tick.due, tick.outcome)));
        assert_eq!(recorded, Vec::from_iter(earlier.into_iter().chain([(latest, outcome)])));
        assert_eq!(advance.next, self.calendar.next_after(latest));
        self.totals.count("missed ticks", due.len() as u64 - 1);
        self.totals.count("skipped ticks", u64::from(outcome == TickOutcome::Skipped));
        self.totals.count("late ticks", u64::from(is_late && outcome == TickOutcome::Fired));
        self.in_flight.push(advance);
    }

    fn commit(&mut self, advance: Advance) {
        let is_current = !self.is_paused && self.next == Some(advance.from);
        self.totals.count("repeats", u64::from(!is_current));
        if is_current {
            self.next = advance.next;
        }
        if !advance.fires() {
            return self.store.advance_schedules(&[advance]).unwrap();
        }
        let due = advance.ticks[advance.ticks.len() - 1].due;
        let job = NewJob { tick: Some(advance.into()), ..new_job(random_job(&mut self.random, 1)) };
        let accepted = self.store.commit(&[], vec![vec![job]]).unwrap().remove(0);
        assert_eq!(accepted.is_ok(), is_current);
        if let Ok(accepted) = accepted {
            assert!(self.fired.insert(due), "{due:?} fires twice");
            assert_eq!(accepted[0].id.0, self.fired.len() as u64, "a refused tick has left a job");
            self.open_jobs.push(accepted[0].id);
        }
    }
}

#[test]
fn each_tick_is_accounted_for_and_fires_at_most_once() {
    let mut totals = Totals::default();
    for seed in 0..150 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..150).for_each(|_| world.step());
        totals += world.totals;
    }
    for what in ["clocks set back", "missed ticks", "skipped ticks", "late ticks", "repeats"] {
        assert!(totals.of(what) > 0, "no seed has {what}");
    }
}

#[test]
fn a_clock_that_was_years_ahead_does_not_stall_a_schedule_and_one_that_is_years_behind_fires_nothing() {
    let mut world = (0..).map(World::new).find(|world| world.timing.cron.as_deref() == Some(CRONS[0])).unwrap();
    let right = world.now + Duration::from_secs(HOUR);
    let mut look_at = |now| {
        let due = world.store.due_schedules(now).unwrap().pop();
        let advance = due.and_then(|due| due.advance(Moment { now, started: None }));
        world.store.advance_schedules(advance.as_slice()).unwrap();
        advance
    };
    let ahead = look_at(right + Duration::from_secs(10 * 365 * 24 * HOUR)).unwrap();
    assert!(ahead.ticks[0].reason.as_ref().unwrap().contains("over 1000 ticks"));
    assert!(look_at(Time(0)).is_none());
    let corrected = look_at(right).unwrap();
    assert!(corrected.ticks.is_empty() && corrected.next == Some(right + Duration::from_secs(20 * 60)));
}
