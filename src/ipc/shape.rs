//! What a frame's elements mean.

use crate::frames::Description;
use crate::layout::{ElementType, Pixel};
use crate::{Error, Result, RowOrder};

/// 64 GiB.
pub(super) const MAX_FRAME_BYTES: u64 = 1 << 36;

/// The size, format and row order of a frame, whose rows are tight. Each frame may have its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameShape {
    /// In elements.
    pub width: u32,
    /// In rows; 1 for data that is no picture.
    pub height: u32,
    /// Which row comes first.
    pub order: RowOrder,
    /// The [`Pixel::GL_FORMAT`], if the exporter gave one.
    pub gl_format: Option<u32>,
}

impl FrameShape {
    /// A frame with no stated format.
    pub fn new(width: u32, height: u32, order: RowOrder) -> Self {
        Self { width, height, order, gl_format: None }
    }

    /// The same, with pixels of format `P`.
    #[must_use]
    pub fn with_format<P: Pixel>(self) -> Self {
        Self { gl_format: Some(P::GL_FORMAT), ..self }
    }

    /// A frame that states no row order counts as top first.
    pub(super) fn of(description: &Description) -> Self {
        let [width, height] = description.size;
        let order = description.row_order.unwrap_or(RowOrder::TopFirst);
        Self { width, height, order, gl_format: description.gl_format }
    }

    /// Describes such a frame of `element`s, if there can be one.
    pub(super) fn describe(self, element: ElementType) -> Result<Description> {
        let size = [self.width, self.height];
        let description =
            Description::of_size(element.or_byte(), size, Some(self.order), self.gl_format)?;
        check_frame_bytes(description.layout.byte_len())?;
        Ok(description)
    }
}

pub(super) fn check_frame_bytes(bytes: usize) -> Result<()> {
    Error::check_limit("the frame's size in bytes", bytes as u64, MAX_FRAME_BYTES)
}
