//! The one description of a picture, and a part of one.

use super::{PixelFormat, Scalar};
use crate::error::{Error, Result};

/// Which row of a picture comes first in linear memory.
///
/// Row 0 of a GL image or framebuffer is taken to be the bottom of the picture, as GL draws it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RowOrder {
    /// As in image files, video and most models.
    TopFirst,
    /// As in GL: the rows keep their order.
    BottomFirst,
}

impl RowOrder {
    /// This order as seen by an image whose rows are in the order `own`: `BottomFirst` if the rows
    /// keep their order.
    pub(crate) fn relative_to(self, own: Self) -> Self {
        if self == own { Self::BottomFirst } else { Self::TopFirst }
    }
}

/// The pixel format, size and row order of a picture, wherever it is: in an image, a capture, a
/// render target, a plane or linear memory.
///
/// ```
/// use cuda_gl_interop::{PictureLayout, RowOrder, format::Rgba8};
///
/// let picture = PictureLayout::new(Rgba8, 640, 480, RowOrder::TopFirst);
/// assert_eq!(picture.byte_len()?, 640 * 480 * 4);
/// # Ok::<(), cuda_gl_interop::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PictureLayout {
    /// What a pixel is.
    pub format: PixelFormat,
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// The number of layers, faces or slices.
    pub layers: u32,
    /// Which row comes first. A volume and a cube map have no top, and a frame may not have said.
    pub row_order: Option<RowOrder>,
}

impl PictureLayout {
    /// One layer of tight rows.
    pub fn new(format: impl Into<PixelFormat>, width: u32, height: u32, order: RowOrder) -> Self {
        Self { format: format.into(), width, height, layers: 1, row_order: Some(order) }
    }

    /// The same with this many layers, one after the other.
    #[must_use]
    pub fn with_layers(self, layers: u32) -> Self {
        Self { layers, ..self }
    }

    /// The width, the height and the layers.
    pub fn extent(&self) -> [u32; 3] {
        [self.width, self.height, self.layers]
    }

    /// The size of all its pixels, as tight rows.
    pub fn byte_len(&self) -> Result<usize> {
        let pixel_bytes = self.format.pixel_bytes() as u32;
        super::element::element_count::<u8>(&[self.width, self.height, self.layers, pixel_bytes])
    }

    /// Refuses to take memory that holds this picture for `taken`, where that would misread it.
    pub(crate) fn check_taken_as(&self, taken: &Self, argument: &'static str) -> Result<()> {
        let rows = |picture: &Self| u64::from(picture.height) * u64::from(picture.layers);
        let size = |picture: &Self| format!("{}×{}", picture.width, rows(picture));
        // Many programs keep a pixel of four bytes in a `u32`.
        let is_packed = self.format == PixelFormat::R32UI && taken.format.scalar() == Scalar::U8;
        let has_the_scalars = is_packed
            || self.format.internal == taken.format.internal
            || self.format.scalar().can_hold(taken.format.scalar());
        let has_the_pixels =
            has_the_scalars && self.format.pixel_bytes() == taken.format.pixel_bytes();
        let problem = if self.width != taken.width || rows(self) != rows(taken) {
            format!("it is a picture of {}, not {}", size(self), size(taken))
        } else if !has_the_pixels {
            format!("its pixels are {}, not {}", self.format, taken.format)
        } else if let (Some(own), Some(given)) = (self.row_order, taken.row_order)
            && own != given
        {
            format!("its rows are {own:?}, not {given:?}")
        } else {
            return Ok(());
        };
        Err(Error::invalid(argument, problem))
    }
}

/// A rectangle or box of an image, in GL's coordinates: row 0 is the bottom.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    pub(crate) origin: [u32; 3],
    pub(crate) extent: [u32; 3],
}

impl Region {
    /// A rectangle; of a view with several slices or layers, in the first.
    pub fn new(x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { origin: [x, y, 0], extent: [width, height, 1] }
    }

    /// The same rectangle in `depth` slices or layers, from `z` on.
    #[must_use]
    pub fn with_slices(mut self, z: u32, depth: u32) -> Self {
        self.origin[2] = z;
        self.extent[2] = depth;
        self
    }

    /// Refuses a region that is empty, or reaches outside the extent `whole`.
    pub(crate) fn check_within(&self, whole: [u32; 3]) -> Result<()> {
        let Self { origin, extent } = self;
        if extent.contains(&0) {
            return Err(Error::ZeroSize);
        }
        if (0..3).any(|axis| extent[axis] > whole[axis].saturating_sub(origin[axis])) {
            let problem = format!("{extent:?} at {origin:?} does not lie within {whole:?}");
            return Err(Error::invalid("region", problem));
        }
        Ok(())
    }
}
