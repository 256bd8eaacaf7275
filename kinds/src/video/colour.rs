//! From video's YCbCr to sRGB and to CIE Lab.

/// The weights of red and blue in luma.
#[derive(Clone, Copy)]
pub struct Matrix {
    red: f32,
    blue: f32,
}

impl Matrix {
    pub const BT601: Matrix = Matrix { red: 0.299, blue: 0.114 };
    pub const BT709: Matrix = Matrix { red: 0.2126, blue: 0.0722 };

    /// From the limited range, 16 to 235, to 0 to 1.
    pub fn rgb(self, [y, cb, cr]: [f32; 3]) -> [f32; 3] {
        let Matrix { red: kr, blue: kb } = self;
        let y = (y - 16.0) / 219.0;
        let red = y + (cr - 128.0) / 112.0 * (1.0 - kr);
        let blue = y + (cb - 128.0) / 112.0 * (1.0 - kb);
        [red, (y - kr * red - kb * blue) / (1.0 - kr - kb), blue].map(|part| part.clamp(0.0, 1.0))
    }
}

/// Under the white of D65.
pub fn lab(rgb: [f32; 3]) -> [f32; 3] {
    let [r, g, b] = rgb.map(|part| if part <= 0.04045 { part / 12.92 } else { ((part + 0.055) / 1.055).powf(2.4) });
    let xyz = [
        (0.4124 * r + 0.3576 * g + 0.1805 * b) / 0.9505,
        0.2126 * r + 0.7152 * g + 0.0722 * b,
        (0.0193 * r + 0.1192 * g + 0.9505 * b) / 1.089,
    ];
    let [x, y, z] = xyz.map(|part| if part > 0.008856 { part.cbrt() } else { 7.787 * part + 16.0 / 116.0 });
    [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]
}
