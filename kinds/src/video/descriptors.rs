//! The six descriptors of a shot. They have the names and lengths of cineast's, and arithmetic of their own.

use std::f32::consts::{PI, SQRT_2, TAU};

use serde::Serialize;

use super::colour::lab;
use super::frame::{Frame, Sketch};

/// In levels of 255. MPEG-7 suggests the first.
const BLOCK_EDGE: f32 = 11.0;
const PIXEL_EDGE: i32 = 96;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Descriptors {
    average_color: Vec<f32>,
    average_color_grid8: Vec<f32>,
    #[serde(rename = "AverageColorARP44")]
    angular_radial: Vec<f32>,
    #[serde(rename = "CLD")]
    colour_layout: Vec<f32>,
    #[serde(rename = "EHD")]
    edge_histogram: Vec<f32>,
    edge_grid16: Vec<f32>,
}

impl Descriptors {
    /// `mean` is laid out as the keyframe's sketch is.
    pub fn of(mean: &[f32], keyframe: &Frame) -> Descriptors {
        let Sketch { width, height, .. } = keyframe.sketch;
        let colours = |count, cell: &dyn Fn(f32, f32) -> usize| {
            let pixel = |at| keyframe.matrix.rgb([0, 1, 2].map(|plane| mean[plane * width * height + at]));
            rounded(cell_means(width, height, count, cell, pixel).into_iter().flat_map(lab))
        };
        Descriptors {
            average_color: colours(1, &|_, _| 0),
            average_color_grid8: colours(64, &grid(8)),
            angular_radial: colours(32, &sector_and_ring),
            colour_layout: rounded(colour_layout(keyframe)),
            edge_histogram: rounded(edge_histogram(keyframe)),
            edge_grid16: rounded(edge_grid(keyframe)),
        }
    }
}

fn rounded(values: impl IntoIterator<Item = f32>) -> Vec<f32> {
    values.into_iter().map(|value| (value * 1000.0).round() / 1000.0 + 0.0).collect()
}

/// `cell` gets a pixel's place, from 0 to 1 each way.
fn cell_means<const N: usize>(
    width: usize,
    height: usize,
    count: usize,
    cell: &dyn Fn(f32, f32) -> usize,
    pixel: impl Fn(usize) -> [f32; N],
) -> Vec<[f32; N]> {
    let mut cells = vec![([0.0; N], 0u32); count];
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
        let (sums, pixels) = &mut cells[cell((x as f32 + 0.5) / width as f32, (y as f32 + 0.5) / height as f32)];
        sums.iter_mut().zip(pixel(y * width + x)).for_each(|(sum, value)| *sum += value);
        *pixels += 1;
    }
    cells.into_iter().map(|(sums, pixels)| sums.map(|sum| sum / pixels.max(1) as f32)).collect()
}

/// Row by row.
fn grid(side: usize) -> impl Fn(f32, f32) -> usize {
    move |x, y| (y * side as f32) as usize * side + (x * side as f32) as usize
}

/// Eight sectors, clockwise from the left, each with four rings from the middle out.
fn sector_and_ring(x: f32, y: f32) -> usize {
    let x = 2.0 * x - 1.0;
    let y = 2.0 * y - 1.0;
    let sector = ((y.atan2(x) + PI) / TAU * 8.0) as usize;
    let ring = (x.hypot(y) * 4.0) as usize;
    sector.min(7) * 4 + ring.min(3)
}

/// The lowest frequencies of an 8 by 8 picture, in zigzag order: six of luma, and three of each chroma.
fn colour_layout(Frame { sketch, .. }: &Frame) -> Vec<f32> {
    let cells = cell_means(sketch.width, sketch.height, 64, &grid(8), |at| {
        [0, 1, 2].map(|plane| sketch.plane(plane)[at].into())
    });
    let wave = |frequency: usize, at: usize| {
        (PI * frequency as f32 * (at as f32 + 0.5) / 8.0).cos() / if frequency == 0 { 2.0 * SQRT_2 } else { 2.0 }
    };
    let zigzag = [(0, 0), (1, 0), (0, 1), (0, 2), (1, 1), (2, 0)];
    let mut coefficients = Vec::new();
    for (plane, count) in [6, 3, 3].into_iter().enumerate() {
        for &(u, v) in &zigzag[..count] {
            coefficients.push((0..64).map(|at| cells[at][plane] * wave(u, at % 8) * wave(v, at / 8)).sum());
        }
    }
    coefficients
}

/// For each of 4 by 4 areas, the part of its blocks with a vertical, horizontal, 45°, 135° or undirected edge.
fn edge_histogram(Frame { sketch, .. }: &Frame) -> Vec<f32> {
    let width = sketch.width / 2;
    let luma = sketch.plane(0);
    let block = |at: usize| {
        let corner = at / width * 2 * sketch.width + at % width * 2;
        let [a, b, c, d] = [0, 1, sketch.width, sketch.width + 1].map(|step| f32::from(luma[corner + step]));
        let strengths =
            [a - b + c - d, a + b - c - d, SQRT_2 * (a - d), SQRT_2 * (b - c), 2.0 * (a - b - c + d)].map(f32::abs);
        let strongest = strengths.into_iter().fold(BLOCK_EDGE, f32::max);
        let kind = strengths.iter().position(|strength| *strength == strongest);
        std::array::from_fn::<_, 5, _>(|bin| f32::from(kind == Some(bin)))
    };
    cell_means(width, sketch.height / 2, 16, &grid(4), block).concat()
}

/// For each of 16 by 16 cells, the part of its pixels that lie on an edge, by Sobel's operator.
fn edge_grid(frame: &Frame) -> Vec<f32> {
    let width = frame.width;
    let inner = width - 2;
    let is_edge = |at: usize| {
        let pixel = |x: usize, y: usize| i32::from(frame.luma()[(at / inner + y) * width + at % inner + x]);
        let across = pixel(2, 0) + 2 * pixel(2, 1) + pixel(2, 2) - pixel(0, 0) - 2 * pixel(0, 1) - pixel(0, 2);
        let down = pixel(0, 2) + 2 * pixel(1, 2) + pixel(2, 2) - pixel(0, 0) - 2 * pixel(1, 0) - pixel(2, 0);
        [f32::from(across * across + down * down > PIXEL_EDGE * PIXEL_EDGE)]
    };
    cell_means(inner, frame.height - 2, 256, &grid(16), is_edge).concat()
}
