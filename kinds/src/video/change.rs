//! Ways to say how much one picture differs from another. Amounts are in levels of 255, summed over the planes.

use super::frame::Sketch;

const BLOCK_WIDTH: usize = 8;
const BLOCK_HEIGHT: usize = 4;
/// How far the whole picture is searched for, as a part of its size, and each block around that, in pixels.
const PAN_REACH: usize = 4;
const BLOCK_REACH: isize = 1;
/// Black is 16. Bars around the picture would water every change down.
const UNLIT: u8 = 20;
const NOTICEABLE: f32 = 3.0;

/// What motion does not explain.
#[derive(Clone, Copy, Default)]
pub struct Change {
    pub amount: f32,
    /// The part of the picture that it covers.
    pub spread: f32,
}

fn difference(a: &[u8], b: &[u8]) -> u32 {
    a.iter().zip(b).map(|(a, b)| (i32::from(*a) - i32::from(*b)).unsigned_abs()).sum()
}

/// The mean difference, pixel by pixel.
pub fn plain(a: &Sketch, b: &Sketch) -> f32 {
    difference(&a.values, &b.values) as f32 / (a.width * a.height) as f32
}

/// The shift at which the middle of `b` is best found in `a`.
fn pan(a: &Sketch, b: &Sketch) -> (isize, isize) {
    let width = a.width;
    let reach_x = width / PAN_REACH;
    let reach_y = a.height / PAN_REACH;
    let cost = |(x, y): &(usize, usize)| {
        let rows = (0..a.height - 2 * reach_y).step_by(3);
        let row = |row| {
            difference(
                &a.values[(y + row) * width + x..][..width - 2 * reach_x],
                &b.values[(reach_y + row) * width + reach_x..],
            )
        };
        (rows.map(row).sum::<u32>(), x.abs_diff(reach_x) + y.abs_diff(reach_y))
    };
    let (x, y) =
        (0..=2 * reach_y).flat_map(|y| (0..=2 * reach_x).map(move |x| (x, y))).min_by_key(cost).unwrap_or_default();
    (x as isize - reach_x as isize, y as isize - reach_y as isize)
}

/// Motion is not in whole pixels, so a value counts only as far as it lies outside those within half a pixel.
fn unexplained(a: &Sketch, from: usize, b: &Sketch, to: usize) -> u32 {
    let offsets = (0..BLOCK_HEIGHT).flat_map(|row| (0..BLOCK_WIDTH).map(move |column| row * a.width + column));
    let excess = |offset: usize| {
        let own = i32::from(a.values[from + offset]);
        let new = i32::from(b.values[to + offset]);
        let beside = [-1, 1, -(a.width as isize), a.width as isize]
            .map(|step| a.values.get((from + offset).wrapping_add_signed(step)));
        let mut low = own;
        let mut high = own;
        for value in beside.into_iter().flatten() {
            let halfway = (own + i32::from(*value)) / 2;
            low = low.min(halfway);
            high = high.max(halfway);
        }
        new.abs_diff(new.clamp(low, high))
    };
    offsets.map(excess).sum()
}

/// Finds each block of `b` in `a`, and measures the difference that is left.
#[expect(clippy::expect_used, reason = "`place` admits only blocks that lie inside")]
pub fn beyond_motion(a: &Sketch, b: &Sketch) -> Change {
    let (pan_x, pan_y) = pan(a, b);
    let width = a.width;
    let rows = |sketch: &Sketch, at: usize| -> [[u8; BLOCK_WIDTH]; BLOCK_HEIGHT] {
        std::array::from_fn(|row| *sketch.values[at + row * width..].first_chunk().expect("blocks lie inside"))
    };
    let cost = |from, to| difference(rows(a, from).as_flattened(), rows(b, to).as_flattened());
    let place = |x: usize, y: usize, dx: isize, dy: isize| {
        let x = x.checked_add_signed(dx)?;
        let y = y.checked_add_signed(dy)?;
        (x + BLOCK_WIDTH <= width && y + BLOCK_HEIGHT <= a.height).then_some(y * width + x)
    };
    let mut sum = 0.0;
    let mut changed = 0;
    let mut counted = 0;
    for y in (0..=a.height - BLOCK_HEIGHT).step_by(BLOCK_HEIGHT) {
        for x in (0..=width - BLOCK_WIDTH).step_by(BLOCK_WIDTH) {
            let to = y * width + x;
            let is_lit = [a, b].iter().any(|sketch| rows(sketch, to).as_flattened().iter().any(|luma| *luma > UNLIT));
            // What has just come into view is new in any case.
            if !is_lit || place(x, y, pan_x, pan_y).is_none() {
                continue;
            }
            let near = (-BLOCK_REACH..=BLOCK_REACH).flat_map(|dy| (-BLOCK_REACH..=BLOCK_REACH).map(move |dx| (dx, dy)));
            let places = near.flat_map(|(dx, dy)| [place(x, y, dx, dy), place(x, y, pan_x + dx, pan_y + dy)]).flatten();
            let from = std::iter::once(to).chain(places).min_by_key(|from| cost(*from, to)).unwrap_or(to);
            let planes = (0..3).map(|plane| plane * width * a.height);
            let left = planes.map(|plane| unexplained(a, plane + from, b, plane + to)).sum::<u32>() as f32
                / (BLOCK_WIDTH * BLOCK_HEIGHT) as f32;
            sum += left;
            changed += usize::from(left > NOTICEABLE);
            counted += 1;
        }
    }
    // A speck in the dark is not the whole picture.
    let blocks = (a.height / BLOCK_HEIGHT) * (width / BLOCK_WIDTH);
    let counted = (blocks / 4).max(counted) as f32;
    Change { amount: sum / counted, spread: changed as f32 / counted }
}

/// The part of the pixels that would have to change colour, wherever they are.
pub fn in_colours(a: &Sketch, b: &Sketch) -> f32 {
    let mut surplus = [0i32; 512];
    for (sketch, sign) in [(a, 1), (b, -1)] {
        for ((y, cb), cr) in sketch.plane(0).iter().zip(sketch.plane(1)).zip(sketch.plane(2)) {
            // Grey lies in the middle of a bin, not on its edge.
            let bin = |value: &u8| usize::from(value.saturating_add(16) / 32);
            surplus[bin(y) * 64 + bin(cb) * 8 + bin(cr)] += sign;
        }
    }
    surplus.iter().map(|count| count.abs()).sum::<i32>() as f32 / (2 * a.plane(0).len()) as f32
}

/// Whether it is the same picture, only lighter or darker.
pub fn is_only_exposure(a: &Sketch, b: &Sketch) -> bool {
    let mean_a = a.brightness();
    let mean_b = b.brightness();
    let count = a.plane(0).len() as f32;
    let mut variance_a = 0.0;
    let mut variance_b = 0.0;
    let mut covariance = 0.0;
    for (a, b) in a.plane(0).iter().zip(b.plane(0)) {
        let a = f32::from(*a) - mean_a;
        let b = f32::from(*b) - mean_b;
        variance_a += a * a / count;
        variance_b += b * b / count;
        covariance += a * b / count;
    }
    let is_same_picture = variance_a.min(variance_b) > 25.0 && covariance > 0.93 * (variance_a * variance_b).sqrt();
    let [luma, cb, cr] = [0, 1, 2].map(|plane| difference(a.plane(plane), b.plane(plane)) as f32 / count);
    is_same_picture && (mean_a - mean_b).abs() > 0.8 * luma && cb + cr < luma
}
