//! What a frame's elements mean.

use crate::element::element_count;
use crate::gl::Pixel;
use crate::gl::format::supported;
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

    /// The size of such a frame of `T`s, if there can be one.
    pub(super) fn bytes<T>(&self) -> Result<usize> {
        let bytes = element_count::<T>(&[self.width, self.height])? * size_of::<T>();
        Error::check_limit("the frame's size in bytes", bytes as u64, MAX_FRAME_BYTES)?;
        match self.gl_format.and_then(supported) {
            Some(format) if format.pixel_bytes() != size_of::<T>() => {
                Err(format.refuse(format!("The elements have {} bytes.", size_of::<T>())))
            }
            _ => Ok(bytes),
        }
    }
}
