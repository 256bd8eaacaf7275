//! Finds hard cuts.
//!
//! A cut is a change that motion does not explain, that covers much of the picture, and that stands out from the
//! changes around it. A pan fails the first test and a fade the last. A flash passes all three, and is told by the
//! picture coming back. With only a few pictures a second, motion too leaves much unexplained, so more is asked.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::change::{self, Change};
use super::frame::{Frame, Sketch};

/// How many frames are kept on each side of the one that is judged.
const MARGIN: usize = 80;
/// How many frames on each side a change is compared with. Repeated frames do not count.
const NEIGHBOURS: usize = 3;
const NEIGHBOURHOOD_SECONDS: f64 = 0.45;
/// A frame that differs by no more than this from the one before may be a repeat, with an encoder's noise.
const REPEAT: f32 = 2.0;
const LEAST_AMOUNT: f32 = 4.0;
const LEAST_SPREAD: f32 = 0.45;
/// So large a change is a cut however many others are near, if the frames beside it are still or its colours are new.
const UNMISTAKABLE: f32 = 30.0;
/// Pictures that come this far apart, from 8 down to 2 a second, are sparse, and can be compared.
const SPARSE_SECONDS: RangeInclusive<f64> = 0.115..=0.55;
const LEAST_SPARSE_SPREAD: f32 = 0.94;
/// Between sparse pictures, so large a change is a cut even in fast motion, if it brings some new colours.
const SPARSE_UNMISTAKABLE: f32 = 23.0;
const FLASH_SECONDS: f64 = 0.25;
/// One that turns the picture white takes longer to die down.
const WHITE_FLASH_SECONDS: f64 = 0.6;
/// So brief a picture is a flash in any colour.
const BLINK_SECONDS: f64 = 0.09;
const WHITE: f32 = 215.0;

struct Entry {
    frame: Rc<Frame>,
    /// This and the next compare it with the frame before.
    plain: f32,
    change: OnceCell<Change>,
    is_transient: OnceCell<bool>,
}

/// A sliding window of frames. Each comes out with its verdict once enough later ones have gone in.
#[derive(Default)]
pub struct Cuts {
    window: VecDeque<Entry>,
    /// The place in the window of the next frame to judge.
    judged: usize,
    is_over: bool,
}

impl Cuts {
    /// Takes the next frame, or `None` at the end.
    pub fn push(&mut self, frame: Option<Frame>) {
        let Some(frame) = frame else {
            self.is_over = true;
            return;
        };
        let plain = self.window.back().map_or(0.0, |last| change::plain(&last.frame.sketch, &frame.sketch));
        let entry = Entry { frame: frame.into(), plain, change: OnceCell::new(), is_transient: OnceCell::new() };
        self.window.push_back(entry);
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
        let is_jolt = || amount < 0.3 * plain(at) && self.new_colours(at) < 0.06;
        amount >= LEAST_AMOUNT
            && spread >= LEAST_SPREAD
            && !is_jolt()
            && if self.may_be_sparse_motion(at) { self.stands_out_of_motion(at) } else { self.stands_out(at, amount) }
            && !change::is_only_exposure(self.sketch(at - 1), self.sketch(at))
            && !self.is_blink(at, amount)
            && !self.is_flash(at, amount)
    }

    /// Whether a nearby change is the start or the end of a flash or of a bad frame.
    fn is_transient(&self, at: usize) -> bool {
        let amount = self.change(at).amount;
        *self.window[at].is_transient.get_or_init(|| self.is_blink(at, amount) || self.is_flash(at, amount))
    }

    /// The other frames on one side that have a frame before them, nearest first.
    fn others(&self, at: usize, step: isize) -> impl Iterator<Item = usize> {
        let others = (1..MARGIN as isize).map_while(move |count| at.checked_add_signed(count * step));
        others.take_while(|other| (1..self.window.len()).contains(other))
    }

    /// The next few new pictures on one side, for as long as each follows soon on the last.
    fn pictures(&self, at: usize, step: isize) -> Vec<usize> {
        let least = REPEAT.min(self.window[at].plain / 8.0);
        let mut pictures = Vec::new();
        for other in self.others(at, step).filter(|other| self.window[*other].plain > least).take(NEIGHBOURS) {
            if self.seconds_between(*pictures.last().unwrap_or(&at), other) > *SPARSE_SECONDS.end() {
                break;
            }
            pictures.push(other);
        }
        pictures
    }

    /// Footage may have a low frame rate, or repeat each picture to fill a higher one.
    fn is_sparse(&self, at: usize) -> bool {
        let mut pictures = [self.pictures(at, -1), vec![at], self.pictures(at, 1)].concat();
        pictures.sort_unstable();
        let gaps = Vec::from_iter(pictures.windows(2).map(|pair| self.seconds_between(pair[0], pair[1])));
        let shortest = gaps.iter().copied().fold(f64::INFINITY, f64::min);
        let is_regular = gaps.len() >= NEIGHBOURS && gaps.iter().all(|gap| *gap < 1.6 * shortest);
        self.seconds_between(at - 1, at) >= *SPARSE_SECONDS.start()
            || (is_regular && SPARSE_SECONDS.contains(&shortest))
    }

    /// Motion keeps most colours, and the search for it explains some of the change.
    fn may_be_sparse_motion(&self, at: usize) -> bool {
        self.change(at).amount < 0.85 * self.window[at].plain && self.is_sparse(at) && self.new_colours(at) < 0.5
    }

    fn stands_out_of_motion(&self, at: usize) -> bool {
        let Change { amount, spread } = self.change(at);
        let sides = [-1, 1].map(|step| self.pictures(at, step));
        let mut beside = sides.iter().filter_map(|side| side.first());
        let is_amid_stillness = self.is_alone(at) && beside.all(|other| self.change(*other).amount < amount / 6.0);
        let is_rival = |other: &&usize| self.change(**other).amount > amount / 1.6 && !self.is_transient(**other);
        let has_rivals = || sides.iter().flatten().filter(is_rival).nth(1).is_some();
        let is_unmistakable =
            amount >= SPARSE_UNMISTAKABLE && self.new_colours(at) >= 0.2 && !self.is_step_of_fade(at, 0.9);
        is_amid_stillness || (spread >= LEAST_SPARSE_SPREAD && (is_unmistakable || !has_rivals()))
    }

    /// Whether the frames beside it are still by comparison.
    fn is_alone(&self, at: usize) -> bool {
        let mut beside = self.others(at, -1).take(1).chain(self.others(at, 1).take(1));
        beside.all(|other| self.change(other).amount < self.change(at).amount / 6.0)
    }

    fn new_colours(&self, at: usize) -> f32 {
        change::in_colours(self.sketch(at - 1), self.sketch(at))
    }

    /// The nearest frames on one side that differ from the frame before them.
    fn neighbours(&self, at: usize, step: isize) -> impl Iterator<Item = usize> {
        let near = self.others(at, step).take_while(move |other| {
            let frames = at.abs_diff(*other);
            let seconds = self.seconds_between(at, *other);
            seconds <= NEIGHBOURHOOD_SECONDS
                || (frames <= NEIGHBOURS && seconds <= frames as f64 * SPARSE_SECONDS.end())
        });
        near.filter(move |other| self.window[*other].plain > self.window[at].plain / 4.0).take(NEIGHBOURS)
    }

    /// The largest change nearby is left out, as it may be the next cut. So are flashes, however many.
    fn stands_out(&self, at: usize, amount: f32) -> bool {
        let around = self.neighbours(at, -1).chain(self.neighbours(at, 1));
        // Between still frames, a far larger change is another cut and no part of the same motion.
        let is_rival = |other: f32| other > amount / 1.8 && !(other > 3.0 * amount && self.is_alone(at));
        let mut rivals = around.filter(|other| is_rival(self.change(*other).amount) && !self.is_transient(*other));
        rivals.nth(1).is_none()
            || (amount >= UNMISTAKABLE
                && (self.is_alone(at) || self.new_colours(at) > 0.6)
                && !self.is_step_of_fade(at, 0.75))
    }

    /// In a fade, two steps go the same way, and so add up: to at least this `share` of their sum.
    fn is_step_of_fade(&self, at: usize, share: f32) -> bool {
        [-1, 1].into_iter().filter_map(|step| self.neighbours(at, step).next()).any(|other| {
            let first = self.window[at].plain;
            let second = self.window[other].plain;
            let both = change::plain(self.sketch(at.min(other) - 1), self.sketch(at.max(other)));
            first.min(second) > first.max(second) / 3.0 && both > share * (first + second)
        })
    }

    /// The frames on one side that lie within so many seconds, nearest first.
    fn within(&self, seconds: f64, at: usize, step: isize) -> impl Iterator<Item = usize> {
        let others = (1..MARGIN as isize).map_while(move |count| at.checked_add_signed(count * step));
        others.take_while(move |other| *other < self.window.len() && self.seconds_between(at, *other) <= seconds)
    }

    /// Whether the picture is back almost at once, on either side of the change.
    fn is_blink(&self, at: usize, amount: f32) -> bool {
        let comes_back = |steady, odd, step| {
            let mut soon = self.within(BLINK_SECONDS, odd, step);
            soon.any(|other| change::beyond_motion(self.sketch(steady), self.sketch(other)).amount < amount / 5.0)
        };
        comes_back(at - 1, at, 1) || comes_back(at, at - 1, -1)
    }

    /// Goes from the darker side of the change through the lighter frames, and compares what lies beyond them.
    fn is_flash(&self, at: usize, amount: f32) -> bool {
        let brightness = |at| self.sketch(at).brightness();
        let is_onset = brightness(at) > brightness(at - 1);
        let (dark, light, step) = if is_onset { (at - 1, at, 1) } else { (at, at - 1, -1) };
        let rise = brightness(light) - brightness(dark);
        let longest = if brightness(light) > WHITE { WHITE_FLASH_SECONDS } else { FLASH_SECONDS };
        rise > 6.0
            && self.within(longest, light, step).any(|other| {
                let before = self.sketch(dark);
                let after = self.sketch(other);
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
