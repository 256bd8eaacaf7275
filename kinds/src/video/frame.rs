//! A decoded frame, and the smaller sketch of it that most of the analysis looks at.

use super::colour::Matrix;

pub struct Frame {
    /// Luma, then the two chroma planes at half its width and height.
    pixels: Vec<u8>,
    pub width: usize,
    pub height: usize,
    pub matrix: Matrix,
    pub seconds: f64,
    pub sketch: Sketch,
}

/// A thumbnail for analysis: three planes of a quarter of the frame's width and height.
pub struct Sketch {
    pub values: Vec<u8>,
    pub width: usize,
    pub height: usize,
}

impl Frame {
    pub fn new(pixels: Vec<u8>, width: usize, height: usize, matrix: Matrix, seconds: f64) -> Frame {
        let (luma, chroma) = pixels.split_at(width * height);
        let values = [halved(&halved(luma, width), width / 2), halved(chroma, width / 2)].concat();
        let sketch = Sketch { values, width: width / 4, height: height / 4 };
        Frame { pixels, width, height, matrix, seconds, sketch }
    }

    pub fn luma(&self) -> &[u8] {
        &self.pixels[..self.width * self.height]
    }

    pub fn rgb(&self) -> Vec<u8> {
        let (cb, cr) = self.pixels[self.luma().len()..].split_at(self.luma().len() / 4);
        let mut rgb = Vec::with_capacity(self.luma().len() * 3);
        for (y, row) in self.luma().chunks(self.width).enumerate() {
            for (x, luma) in row.iter().enumerate() {
                let at = y / 2 * (self.width / 2) + x / 2;
                rgb.extend(
                    self.matrix.rgb([*luma, cb[at], cr[at]].map(f32::from)).map(|part| (part * 255.0 + 0.5) as u8),
                );
            }
        }
        rgb
    }
}

impl Sketch {
    pub fn plane(&self, number: usize) -> &[u8] {
        &self.values[number * self.width * self.height..][..self.width * self.height]
    }

    pub fn brightness(&self) -> f32 {
        self.plane(0).iter().map(|value| u32::from(*value)).sum::<u32>() as f32 / self.plane(0).len() as f32
    }
}

/// The mean of each two by two pixels. Pairs are read as one number, which the compiler does many at a time.
fn halved(plane: &[u8], width: usize) -> Vec<u8> {
    let pair_sum = |pair: &[u8; 2]| (u16::from_le_bytes(*pair) & 255) + (u16::from_le_bytes(*pair) >> 8);
    let mut half = Vec::with_capacity(plane.len() / 4);
    for (upper, lower) in plane.chunks_exact(2 * width).map(|rows| rows.split_at(width)) {
        let pairs = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
        half.extend(pairs.map(|(upper, lower)| ((pair_sum(upper) + pair_sum(lower) + 2) / 4) as u8));
    }
    half
}
