//! The affine map between RGB and a video's samples.

use super::pixels::Way;

/// Which standard's luma coefficients a video uses. Primaries and transfer curves are not converted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Matrix {
    /// ITU-R BT.601: standard definition, and JPEG.
    Bt601,
    /// ITU-R BT.709: high definition.
    Bt709,
    /// ITU-R BT.2020, non-constant luminance.
    Bt2020,
}

/// Which code values a video uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Range {
    /// Luma from 16 to 235 and chroma from 16 to 240, at 8 bits.
    Limited,
    /// All of them.
    Full,
}

/// Where a video's chroma samples lie across their 2×2 pixels. Vertically they are always centred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Siting {
    /// Between the two columns, as in JPEG. Chroma is the mean of its pixels, and is repeated over
    /// them on the way to RGBA.
    Center,
    /// On the left column, as H.264 and HEVC assume. Chroma weighs three columns 1:2:1, and on the
    /// way to RGBA an odd column takes the mean of the samples on both sides.
    #[default]
    Left,
}

type Linear = [[f64; 3]; 3];

/// `sample = scale * (forward * rgb) + offset`, for `rgb` from 0 to 1.
pub(super) struct Samples {
    forward: Linear,
    inverse: Linear,
    scale: [f64; 3],
    offset: [f64; 3],
    /// The greatest sample.
    top: f64,
}

pub(super) fn video(matrix: Matrix, range: Range, bits: u32) -> Samples {
    let (red, blue) = match matrix {
        Matrix::Bt601 => (0.299, 0.114),
        Matrix::Bt709 => (0.2126, 0.0722),
        Matrix::Bt2020 => (0.2627, 0.0593),
    };
    let green = 1.0 - red - blue;
    let cb = 2.0 * (1.0 - blue);
    let cr = 2.0 * (1.0 - red);
    let step = f64::from(1 << (bits - 8));
    let top = 256.0 * step - 1.0;
    let (scale, black) = match range {
        Range::Limited => ([219.0 * step, 224.0 * step, 224.0 * step], 16.0 * step),
        Range::Full => ([top; 3], 0.0),
    };
    Samples {
        forward: [
            [red, green, blue],
            [-red / cb, -green / cb, 0.5],
            [0.5, -green / cr, -blue / cr],
        ],
        inverse: [[1.0, 0.0, cr], [1.0, -blue * cb / green, -red * cr / green], [1.0, cb, 0.0]],
        scale,
        offset: [black, 128.0 * step, 128.0 * step],
        top,
    }
}

/// The map that a kernel applies: from the source's codes to the target's, as fractions of its
/// greatest. RGBA channels run from 0 to `rgba_max`.
pub(super) fn code_matrix(samples: Samples, way: Way, rgba_max: f64) -> [[f32; 4]; 3] {
    let Samples { forward, inverse, scale, offset, top } = samples;
    [0, 1, 2].map(|row| {
        let factors = [0, 1, 2].map(|column| match way {
            Way::FromImage => scale[row] * forward[row][column] / rgba_max / top,
            Way::ToImage => inverse[row][column] / scale[column],
        });
        let constant = match way {
            Way::FromImage => offset[row] / top,
            Way::ToImage => {
                -factors.iter().zip(offset).map(|(factor, offset)| factor * offset).sum::<f64>()
            }
        };
        [factors[0], factors[1], factors[2], constant].map(|value| value as f32)
    })
}
