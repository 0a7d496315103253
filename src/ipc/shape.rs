//! What a frame's elements mean.

use crate::gl::image::format::supported;
use crate::layout::frame::{ElementType, FrameLayout, Plane};
use crate::layout::{Class, Pixel};
use crate::layout::{Scalar, TensorLayout};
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

    /// The number of elements of a shape whose [`bytes`](Self::bytes) are valid.
    pub(super) fn len(&self) -> usize {
        self.width as usize * self.height as usize
    }

    /// The size of such a frame, if there can be one.
    pub(super) fn bytes(&self, element_bytes: usize) -> Result<usize> {
        let sides = [self.height as usize, self.width as usize, element_bytes];
        let bytes = check_frame_bytes(TensorLayout::new(Scalar::U8, &sides)?.byte_len())?;
        match self.gl_format.and_then(supported) {
            Some(format) if format.pixel_bytes() != element_bytes => {
                Err(format.refuse(format!("The elements have {element_bytes} bytes.")))
            }
            _ => Ok(bytes),
        }
    }

    /// Of a plane that holds such elements. A side that is too long is cut short.
    pub(super) fn of_plane(plane: &Plane, element: ElementType) -> Self {
        let [width, height] =
            plane.rows_of(element).map(|side| side.try_into().unwrap_or(u32::MAX));
        Self::new(width, height, plane.layout().row_order().unwrap_or(RowOrder::TopFirst))
    }

    /// The one plane of such a frame: H×W, or H×W×C where an element has several scalars.
    pub(super) fn layout(&self, element: ElementType) -> Result<FrameLayout> {
        self.bytes(element.bytes)?;
        let format = self.gl_format.and_then(supported);
        let is_half = format.is_some_and(|it| it.class == Class::Float && it.channel_bytes() == 2);
        // Half floats that are packed into another scalar, such as `u32`, stay that scalar.
        let scalar = match element.scalar {
            None | Some(Scalar::U16) if is_half => Some(Scalar::F16),
            scalar => scalar,
        };
        let channels = element.bytes / scalar.map_or(1, Scalar::size);
        let shape = [self.height as usize, self.width as usize, channels];
        let shape = if channels == 1 { &shape[..2] } else { &shape };
        let layout = TensorLayout::new(scalar.unwrap_or(Scalar::U8), shape)?;
        Ok(FrameLayout::unnamed(layout.with_row_order(self.order), element.scalar.is_some()))
    }
}

pub(super) fn check_frame_bytes(bytes: usize) -> Result<usize> {
    Error::check_limit("the frame's size in bytes", bytes as u64, MAX_FRAME_BYTES).map(|()| bytes)
}
