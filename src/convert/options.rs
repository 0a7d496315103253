//! What the caller asks of a conversion between an image and a tensor.

use super::depth::Projection;
use crate::layout::Region;

/// What a tensor's dimensions are, in order: N pictures, H rows, W columns and C channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Axes {
    /// One picture with one channel.
    Hw,
    /// One picture, channels last.
    Hwc,
    /// One picture, channels first.
    Chw,
    /// A batch with one channel.
    Nhw,
    /// A batch, channels last.
    Nhwc,
    /// A batch, channels first.
    Nchw,
}

impl Axes {
    /// What each dimension is, as an index into [columns, rows, pictures, channels].
    pub(super) fn roles(self) -> &'static [usize] {
        match self {
            Self::Hw => &[1, 0],
            Self::Hwc => &[1, 0, 3],
            Self::Chw => &[3, 1, 0],
            Self::Nhw => &[2, 1, 0],
            Self::Nhwc => &[2, 1, 0, 3],
            Self::Nchw => &[2, 3, 1, 0],
        }
    }
}

/// How an image and a tensor correspond. The same value serves both directions.
///
/// A tensor's value is `channel * scale + offset`. A normalised channel runs from 0 to 1, which in
/// a `u8` or `u16` tensor is the full range, and in other integer tensors the image's own codes.
/// Float and integer channels stand for themselves. Results are rounded to the nearest, and
/// integers saturate. The same type with no scale or offset keeps every bit.
///
/// The tensor has 1 to 4 channels. The side with fewer takes the first ones; on the side with more,
/// colour is 0 and alpha is opaque. A single channel goes into RGBA as grey. The tensor's top row
/// comes first, unless its layout has another row order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Conversion {
    pub(super) axes: Axes,
    pub(super) scale: [f32; 4],
    pub(super) offset: [f32; 4],
    pub(super) is_bgr: bool,
    /// The origin and the extent, in GL's coordinates.
    pub(super) region: Option<[[u32; 3]; 2]>,
    pub(super) tiles: [u32; 2],
    pub(super) depth: Option<Projection>,
}

impl Conversion {
    /// The whole image, with its values and the order of its channels as they are.
    pub fn new(axes: Axes) -> Self {
        let (scale, offset) = ([1.0; 4], [0.0; 4]);
        Self { axes, scale, offset, is_bgr: false, region: None, tiles: [1, 1], depth: None }
    }

    /// A factor for each of the tensor's channels; not 0. To normalise for a model, it is `1 / std`.
    #[must_use]
    pub fn with_scale(self, scale: [f32; 4]) -> Self {
        Self { scale, ..self }
    }

    /// An offset for each of the tensor's channels. To normalise for a model, it is `-mean / std`.
    #[must_use]
    pub fn with_offset(self, offset: [f32; 4]) -> Self {
        Self { offset, ..self }
    }

    /// The tensor's channels are blue, green, red, and perhaps alpha.
    #[must_use]
    pub fn with_bgr(self) -> Self {
        Self { is_bgr: true, ..self }
    }

    /// The image, or its region, is an atlas of equal tiles, each one picture of the batch.
    ///
    /// Tiles count from left to right, and then in the tensor's row order: with the top row first,
    /// picture 0 is at the top left. In an image with layers, each layer is such an atlas.
    #[must_use]
    pub fn with_tiles(self, columns: u32, rows: u32) -> Self {
        Self { tiles: [columns, rows], ..self }
    }

    /// The image is a depth buffer, and the tensor gets the distance along the camera's axis.
    ///
    /// The tensor has one channel. Scale and offset apply to the distance, which stands for itself
    /// in integer tensors too: a scale of 1000 gives millimetres in `u16`. Only on the way to a tensor.
    #[must_use]
    pub fn with_metric_depth(self, projection: Projection) -> Self {
        Self { depth: Some(projection), ..self }
    }

    /// Only this region of the image. Its slices are the pictures of a batch.
    #[must_use]
    pub fn with_region(self, region: Region) -> Self {
        Self { region: Some([region.origin, region.extent]), ..self }
    }
}
