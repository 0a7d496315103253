//! The kinds of video, and the planes that each has.

use super::color::{self, Matrix, Range, Samples};
use crate::layout::Scalar;

/// What the samples of a video are. It has no alpha, so its pictures are opaque.
///
/// Conversions are within one code of the standards' formulas and of FFmpeg's `zscale`, except that
/// chroma is repeated over its two rows, not blended. A picture of 16 bits keeps all of P010's precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Encoding {
    /// A plane of 8-bit luma, then one of Cb, Cr pairs for each 2×2 pixels.
    Nv12(Matrix, Range),
    /// As NV12, with 10 bits at the top of each 16-bit sample.
    P010(Matrix, Range),
    /// A plane of 8-bit luma, then one of Cb and one of Cr, each with a sample for 2×2 pixels.
    I420(Matrix, Range),
    /// Planar 4:4:4: 8-bit planes of luma, Cb and Cr, each with a sample for every pixel.
    I444(Matrix, Range),
}

impl Encoding {
    pub(super) fn scalar(self) -> Scalar {
        if matches!(self, Self::P010(..)) { Scalar::U16 } else { Scalar::U8 }
    }

    pub(super) fn samples(self) -> Samples {
        match self {
            Self::P010(matrix, range) => color::video(matrix, range, 10),
            Self::Nv12(matrix, range) | Self::I420(matrix, range) | Self::I444(matrix, range) => {
                color::video(matrix, range, 8)
            }
        }
    }

    pub(super) fn planes(self) -> usize {
        match self {
            Self::Nv12(..) | Self::P010(..) => 2,
            Self::I420(..) | Self::I444(..) => 3,
        }
    }

    /// Whether 2×2 pixels share their chroma.
    pub(super) fn is_subsampled(self) -> bool {
        !matches!(self, Self::I444(..))
    }

    /// The bytes of `width` pixels in a row of `plane`.
    pub(super) fn row_bytes(self, plane: usize, width: u32) -> usize {
        let width = width as usize;
        let samples = match self {
            Self::Nv12(..) | Self::P010(..) if plane > 0 => width.next_multiple_of(2),
            Self::I420(..) if plane > 0 => width.div_ceil(2),
            _ => width,
        };
        samples * self.scalar().size()
    }

    /// The rows of `plane` for `height` rows of pixels.
    pub(super) fn rows(self, plane: usize, height: u32) -> usize {
        let rows = if plane > 0 && self.is_subsampled() { height.div_ceil(2) } else { height };
        rows as usize
    }
}
