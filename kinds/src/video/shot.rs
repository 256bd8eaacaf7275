//! Gathers a shot's frames in memory that does not grow with its length.

use std::rc::Rc;

use super::frame::Frame;

const MAX_CANDIDATES: usize = 16;

#[derive(Default)]
pub struct Shot {
    pub frames: u64,
    pub start: f64,
    sums: Vec<u32>,
    summed: u32,
    /// The frames that may become the keyframe. They are evenly spaced, and each thinning doubles the spacing.
    candidates: Vec<Rc<Frame>>,
    thinnings: u32,
}

impl Shot {
    pub fn add(&mut self, frame: Rc<Frame>) {
        if self.frames == 0 {
            self.start = frame.seconds;
            self.sums = vec![0; frame.sketch.values.len()];
        }
        if self.summed < u32::MAX / 256 {
            self.sums.iter_mut().zip(&frame.sketch.values).for_each(|(sum, value)| *sum += u32::from(*value));
            self.summed += 1;
        }
        if self.frames.is_multiple_of(1 << self.thinnings) {
            if self.candidates.len() == MAX_CANDIDATES {
                self.candidates = self.candidates.drain(..).step_by(2).collect();
                self.thinnings += 1;
            }
            self.candidates.push(frame);
        }
        self.frames += 1;
    }

    /// The mean of the frames' sketches.
    pub fn mean(&self) -> Vec<f32> {
        self.sums.iter().map(|sum| *sum as f32 / self.summed as f32).collect()
    }

    /// The candidate nearest to the mean.
    #[expect(clippy::expect_used, reason = "the decoder fails on a video without frames, and a cut begins with one")]
    pub fn keyframe(&self, mean: &[f32]) -> &Frame {
        let distance = |frame: &&Rc<Frame>| {
            let pairs = frame.sketch.values.iter().zip(mean);
            pairs.map(|(value, mean)| u32::from(value.abs_diff(*mean as u8))).sum::<u32>()
        };
        self.candidates.iter().min_by_key(distance).expect("a shot has a frame")
    }
}
