//! What the caller asks of a conversion between a picture and a tensor.

use super::axes::Axes;
use super::depth::Projection;
use crate::layout::Region;

/// How a picture and a tensor correspond. The same value serves both directions.
///
/// # Values
///
/// A tensor's value is `channel * scale + offset`.
///
/// | Format | Float tensor | `u8` or `u16` tensor | Other integer tensor |
/// | --- | --- | --- | --- |
/// | Normalised | 0 to 1 | Its full range is 0 to 1 | The format's own codes |
/// | Float | The value | Its full range is 0 to 1 | The value |
/// | Integer, or metric depth | The value | The value | The value |
///
/// A true `bool` is 1, which fills a normalised channel; any channel that is not 0 is true.
/// Results are rounded to the nearest, ties to even. Integers saturate, and take NaN as 0; a half
/// float overflows to infinity. A value that both types can hold is kept exactly, and the same type
/// with no scale or offset keeps every bit. sRGB is not decoded.
///
/// On the way to an integer tensor, a scale or offset is refused if the tensor could not hold the
/// results for all of a normalised format, or for all of an integer format that it otherwise holds.
///
/// # Channels and rows
///
/// The tensor has 1 to 4 channels. The side with fewer takes the first ones; on the side with more,
/// colour is 0 and alpha is opaque. A single channel goes into RGBA as grey.
///
/// The tensor's top row comes first, unless its layout has another row order. A volume and a cube
/// map have no top, so there the rows keep their order unless the layout has one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Conversion {
    pub(super) axes: Option<Axes>,
    pub(super) scale: [f32; 4],
    pub(super) offset: [f32; 4],
    pub(super) is_bgr: bool,
    pub(super) region: Option<Region>,
    pub(super) tiles: [u32; 2],
    pub(super) depth: Option<Projection>,
}

/// The whole picture. The tensor's shape tells its axes, and one that could mean two things is refused.
impl Default for Conversion {
    fn default() -> Self {
        Self {
            axes: None,
            scale: [1.0; 4],
            offset: [0.0; 4],
            is_bgr: false,
            region: None,
            tiles: [1, 1],
            depth: None,
        }
    }
}

impl Conversion {
    /// The whole picture, to or from a tensor with these axes.
    pub fn new(axes: Axes) -> Self {
        Self::default().with_axes(axes)
    }

    /// What the tensor's dimensions are.
    #[must_use]
    pub fn with_axes(self, axes: Axes) -> Self {
        Self { axes: Some(axes), ..self }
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

    /// The image is a depth buffer, and the tensor has the distance along the camera's axis.
    ///
    /// The tensor has one channel. Scale and offset apply to the distance, which stands for itself
    /// in integer tensors too: a scale of 1000 gives millimetres in `u16`. On the way to the
    /// image, a distance outside the two planes goes onto the nearer of them, and NaN onto the far one.
    #[must_use]
    pub fn with_metric_depth(self, projection: Projection) -> Self {
        Self { depth: Some(projection), ..self }
    }

    /// Only this region of the image. Its slices are the pictures of a batch.
    ///
    /// Its rows count as in `glTexSubImage`, and in linear memory from the picture's bottom.
    #[must_use]
    pub fn with_region(self, region: Region) -> Self {
        Self { region: Some(region), ..self }
    }

    /// Whether any of the first `channels` has a scale or an offset.
    pub(super) fn is_scaled(&self, channels: usize) -> bool {
        let mut lines = self.scale.into_iter().zip(self.offset).take(channels);
        lines.any(|line| line != (1.0, 0.0))
    }
}
