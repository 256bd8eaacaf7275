//! Finds hard cuts.
//!
//! A cut is a change that motion does not explain, that covers much of the picture, and that stands out from the
//! changes around it. A pan fails the first test and a fade the last. A flash passes all three, and is told by the
//! picture coming back.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::change::{self, Change};
use super::frame::{Frame, Sketch};

/// How many frames are kept on each side of the one that is judged.
const MARGIN: usize = 80;
/// How many frames on each side a change is compared with. Repeated frames do not count.
const NEIGHBOURS: usize = 3;
const NEIGHBOURHOOD_SECONDS: f64 = 0.45;
const LEAST_AMOUNT: f32 = 4.0;
const LEAST_SPREAD: f32 = 0.45;
/// So large a change is a cut however many others are near, if the frames beside it are still or its colours are new.
const UNMISTAKABLE: f32 = 30.0;
const FLASH_SECONDS: f64 = 0.25;
/// One that turns the picture white takes longer to die down.
const WHITE_FLASH_SECONDS: f64 = 0.6;
/// So brief a picture is a flash in any colour.
const BLINK_SECONDS: f64 = 0.09;
const WHITE: f32 = 215.0;

struct Entry {
    frame: Rc<Frame>,
    /// Both from the frame before.
    plain: f32,
    change: OnceCell<Change>,
}

#[derive(Default)]
pub struct Cuts {
    window: VecDeque<Entry>,
    judged: usize,
    is_over: bool,
}

impl Cuts {
    /// `None` at the end.
    pub fn push(&mut self, frame: Option<Frame>) {
        let Some(frame) = frame else { return self.is_over = true };
        let plain = self.window.back().map_or(0.0, |last| change::plain(&last.frame.sketch, &frame.sketch));
        self.window.push_back(Entry { frame: frame.into(), plain, change: OnceCell::new() });
    }

    /// The next frame that can be judged, and whether a cut comes before it.
    pub fn pop(&mut self) -> Option<(Rc<Frame>, bool)> {
        let entry =
            self.window.get(self.judged).filter(|_| self.is_over || self.judged + MARGIN < self.window.len())?;
        let verdict = (entry.frame.clone(), self.judged > 0 && self.is_cut(self.judged));
        if self.judged == MARGIN {
            _ = self.window.pop_front()
        } else {
            self.judged += 1
        }
        Some(verdict)
    }

    fn sketch(&self, at: usize) -> &Sketch {
        &self.window[at].frame.sketch
    }

    fn seconds_between(&self, a: usize, b: usize) -> f64 {
        (self.window[a].frame.seconds - self.window[b].frame.seconds).abs()
    }

    fn change(&self, at: usize) -> Change {
        *self.window[at].change.get_or_init(|| change::beyond_motion(self.sketch(at - 1), self.sketch(at)))
    }

    fn is_cut(&self, at: usize) -> bool {
        let plain = |at: usize| self.window.get(at).map_or(0.0, |entry| entry.plain);
        // Spares most frames the search for motion. In fast motion this measure is at its ceiling, and says nothing.
        let is_level = plain(at) < 12.0 && plain(at) < 1.3 * plain(at - 1).min(plain(at + 1));
        if plain(at) < LEAST_AMOUNT / 4.0 || is_level {
            return false;
        }
        let Change { amount, spread } = self.change(at);
        // Fine detail that has moved by part of a pixel leaves a little unexplained everywhere.
        let is_jolt = || amount < 0.3 * plain(at) && change::in_colours(self.sketch(at - 1), self.sketch(at)) < 0.06;
        amount >= LEAST_AMOUNT
            && spread >= LEAST_SPREAD
            && !is_jolt()
            && self.stands_out(at, amount)
            && !change::is_only_exposure(self.sketch(at - 1), self.sketch(at))
            && !self.is_blink(at, amount)
            && !self.is_flash(at, amount)
    }

    /// The nearest frames on one side that differ from the frame before them.
    fn neighbours(&self, at: usize, step: isize) -> impl Iterator<Item = usize> {
        let others = (1..MARGIN as isize).map_while(move |count| at.checked_add_signed(count * step));
        let near = others.take_while(move |other| {
            (1..self.window.len()).contains(other) && self.seconds_between(at, *other) <= NEIGHBOURHOOD_SECONDS
        });
        near.filter(move |other| self.window[*other].plain > self.window[at].plain / 4.0).take(NEIGHBOURS)
    }

    /// The largest change nearby is left out, as it may be the next cut.
    fn stands_out(&self, at: usize, amount: f32) -> bool {
        let around = self.neighbours(at, -1).chain(self.neighbours(at, 1));

        let is_alone = || {
            [at - 1, at + 1]
                .into_iter()
                .filter(|other| (1..self.window.len()).contains(other))
                .all(|other| self.change(other).amount < amount / 6.0)
        };
        // Between still frames, a far larger change is another cut and no part of the same motion.
        let is_rival = |other: f32| other > amount / 1.8 && !(other > 3.0 * amount && is_alone());
        let rivals = around.filter(|other| is_rival(self.change(*other).amount)).count();
        let has_new_colours = || change::in_colours(self.sketch(at - 1), self.sketch(at)) > 0.6;
        rivals <= 1 || (amount >= UNMISTAKABLE && (is_alone() || has_new_colours()) && !self.is_step_of_fade(at))
    }

    /// In a fade, two steps go the same way, and so add up.
    fn is_step_of_fade(&self, at: usize) -> bool {
        [-1, 1].into_iter().filter_map(|step| self.neighbours(at, step).next()).any(|other| {
            let (first, second) = (self.window[at].plain, self.window[other].plain);
            let both = change::plain(self.sketch(at.min(other) - 1), self.sketch(at.max(other)));
            first.min(second) > first.max(second) / 3.0 && both > 0.75 * (first + second)
        })
    }

    /// Whether the picture is back almost at once, on either side of the change.
    fn is_blink(&self, at: usize, amount: f32) -> bool {
        [(at - 1, at, 1), (at, at - 1, -1)].into_iter().any(|(steady, odd, step): (usize, usize, isize)| {
            let beyond = (1..MARGIN as isize).map_while(|count| odd.checked_add_signed(count * step));
            let mut soon = beyond
                .take_while(|other| *other < self.window.len() && self.seconds_between(odd, *other) <= BLINK_SECONDS);
            soon.any(|other| change::beyond_motion(self.sketch(steady), self.sketch(other)).amount < amount / 5.0)
        })
    }

    /// Goes from the darker side of the change through the lighter frames, and compares what lies beyond them.
    fn is_flash(&self, at: usize, amount: f32) -> bool {
        let brightness = |at| self.sketch(at).brightness();
        let is_onset = brightness(at) > brightness(at - 1);
        let (dark, light, step) = if is_onset { (at - 1, at, 1) } else { (at, at - 1, -1) };
        let rise = brightness(light) - brightness(dark);
        let longest = if brightness(light) > WHITE { WHITE_FLASH_SECONDS } else { FLASH_SECONDS };
        let beyond = (1..MARGIN as isize).map_while(|count| light.checked_add_signed(count * step));
        let mut beyond =
            beyond.take_while(|other| *other < self.window.len() && self.seconds_between(light, *other) <= longest);
        rise > 6.0
            && beyond.any(|other| {
                let (before, after) = (self.sketch(dark), self.sketch(other));
                let has_passed = brightness(other) < brightness(light) - rise / 2.0;
                let is_back = || {
                    let left = change::beyond_motion(before, after).amount;
                    left < 12f32.min(amount / 2.0)
                        || change::in_colours(before, after) < 0.15
                        || change::is_only_exposure(before, after)
                };
                // White between two shots makes one cut, at its end.
                let leads_to_cut = is_onset && brightness(light) > WHITE && self.change(other).amount > amount / 2.0;
                has_passed && (leads_to_cut || is_back())
            })
    }
}
